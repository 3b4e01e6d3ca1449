"""The papers' own scores, by the config that reproduces each row.

They are from Tables 1 to 6 of the CPD paper, and Tables 1 and 3 to 5 of the ITSD paper.
"""

# maxF and MAE on ECSSD, and on DUTS-TE.
_SALIENCY: dict[str, tuple] = {
    "amulet-cpd-a_vgg16_duts": ((0.925, 0.053), (0.832, 0.06)),
    "amulet-cpd-ia_vgg16_duts": (None, (0.842, 0.056)),
    "amulet-cpd_vgg16_duts": ((0.934, 0.047), (0.845, 0.055)),
    "amulet_vgg16_duts": ((0.922, 0.057), (0.832, 0.062)),
    "bmpm-cpd-a_vgg16_duts": ((0.932, 0.046), (0.864, 0.046)),
    "bmpm-cpd-ia_vgg16_duts": (None, (0.865, 0.045)),
    "bmpm-cpd_vgg16_duts": ((0.935, 0.043), (0.87, 0.044)),
    "bmpm_vgg16_duts": ((0.928, 0.044), (0.85, 0.049)),
    "cpd-a_r50_duts": ((0.934, 0.043), (0.852, 0.048)),
    "cpd-a_vgg16_duts": ((0.928, 0.045), (0.854, 0.047)),
    "cpd-conv2_vgg16_duts": ((0.936, 0.042), (0.861, 0.048)),
    "cpd-conv4_vgg16_duts": ((0.931, 0.041), (0.855, 0.045)),
    "cpd-full_vgg16_duts": ((0.922, 0.051), (0.843, 0.05)),
    "cpd-ia_vgg16_duts": (None, (0.862, 0.045)),
    "cpd_r50_duts": ((0.939, 0.037), (0.865, 0.043)),
    "cpd_vgg16_duts": ((0.936, 0.04), (0.864, 0.043)),
    "dss_vgg16_duts": ((0.928, 0.051), (0.858, 0.05)),
    "itsd-bce_vgg16_duts": ((0.931, 0.04), (0.861, 0.046)),
    "itsd-ctloss_vgg16_duts": ((0.935, 0.04), (0.872, 0.045)),
    "itsd-fcf-a_vgg16_duts": ((0.93, 0.041), (0.865, 0.046)),
    "itsd-fcf-nocs_vgg16_duts": ((0.929, 0.043), (0.868, 0.045)),
    "itsd-fscore_vgg16_duts": ((0.929, 0.043), (0.845, 0.05)),
    "itsd-sides-both_vgg16_duts": (None, (0.877, None)),
    "itsd-sides-contour_vgg16_duts": (None, (0.857, None)),
    "itsd-sides-none_vgg16_duts": (None, (0.85, None)),
    "itsd-sides-saliency_vgg16_duts": (None, (0.868, None)),
    "itsd-u-shape_vgg16_duts": ((0.919, 0.052), (0.842, 0.062)),
    "itsd_r50_duts": ((0.947, 0.035), (0.883, 0.041)),
    "itsd_vgg16_duts": ((0.939, 0.04), (0.877, 0.042)),
    "nldf-cpd-a_vgg16_duts": ((0.918, 0.049), (0.837, 0.05)),
    "nldf-cpd-ia_vgg16_duts": (None, (0.838, 0.051)),
    "nldf-cpd_vgg16_duts": ((0.922, 0.044), (0.842, 0.048)),
    "nldf_vgg16_duts": ((0.915, 0.051), (0.83, 0.055)),
}
# BER on SBU, ISTD and UCF.
_SHADOW = {
    "cpd_vgg16_sbu": (4.19, 6.76, 7.21),
    "bmpm_vgg16_sbu": (6.17, 7.10, 8.09),
    "dss_vgg16_sbu": (7.00, 10.48, 10.56),
    "nldf_vgg16_sbu": (7.02, 7.50, 7.69),
}
# IoU on EG1800.
_PORTRAIT = {
    "cpd_vgg16_eg1800": 0.966,
    "bmpm_vgg16_eg1800": 0.962,
    "dss_vgg16_eg1800": 0.962,
    "nldf_vgg16_eg1800": 0.956,
}


def get_paper_scores(config_name: str) -> dict[str, dict[str, float]]:
    """By dataset and metric. Empty for a config that is no paper's row."""
    if config_name in _SHADOW:
        return {name: {"BER": error} for name, error in zip(("SBU", "ISTD", "UCF"), _SHADOW[config_name])}
    if config_name in _PORTRAIT:
        return {"EG1800": {"IoU": _PORTRAIT[config_name]}}
    scores = {}
    for name, figures in zip(("ECSSD", "DUTS-TE"), _SALIENCY.get(config_name, ())):
        if figures:
            scores[name] = {metric: value for metric, value in zip(("maxF", "MAE"), figures) if value}
    return scores


def format_paper_cells(config_name: str) -> list[str]:
    """One for each dataset, as the tables in `configs/` show them."""

    def format_value(metric: str, value: float) -> str:
        return f"{value:.2f}" if metric == "BER" else f"{value:.3f}".removeprefix("0")

    rows = get_paper_scores(config_name).values()
    return [" / ".join(format_value(metric, value) for metric, value in row.items()) for row in rows]
