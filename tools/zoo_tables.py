"""Write the zoo's recorded figures into each method's README and metafile, and into model-index.yml."""

import json
import re
from collections import defaultdict
from pathlib import Path

import yaml

from mmsod.config import find_config
from mmsod.scoring.papers import get_paper_scores

ROOT = Path(__file__).parent.parent
# For each directory of configs: the method's name, its paper's title, and the paper's URL.
PAPERS = dict(
    cpd=(
        "CPD",
        "Cascaded Partial Decoder for Fast and Accurate Salient Object Detection",
        "https://arxiv.org/abs/1904.08739",
    ),
    itsd=(
        "ITSD",
        "Interactive Two-Stream Decoder for Accurate and Fast Saliency Detection",
        "https://openaccess.thecvf.com/content_CVPR_2020/html/"
        "Zhou_Interactive_Two-Stream_Decoder_for_Accurate_and_Fast_Saliency_Detection_CVPR_2020_paper.html",
    ),
)
TABLE_PATTERN = re.compile(r"(?<=<!-- zoo table -->\n).*?(?=<!-- end of zoo table -->)", re.DOTALL)
TABLE_HEADER = (
    "| Model | Dataset | Measured | Paper | Samples | Hours | Hardware | Files |\n"
    "| --- | --- | --- | --- | ---: | ---: | --- | --- |\n"
)


def format_scores(scores: dict[str, float]) -> str:
    return " / ".join(f"{scores[name]:.3f}".removeprefix("0") for name in ("maxF", "MAE") if name in scores)


def format_rows(name: str, record: dict) -> str:
    """A shortened recipe is compared with the paper's row for the same network."""
    paper_config = name.replace("-short", "")
    variants = [(name, record["scores"], paper_config)]
    if "attention_scores" in record:
        variants.append(
            (f"{name} as CPD-A", record["attention_scores"], paper_config.replace("cpd", "cpd-a"))
        )
    suffixes = dict(weights="safetensors", log="log.jsonl", curves="png")
    links = ", ".join(f"[{label}](../../zoo/{name}.{suffix})" for label, suffix in suffixes.items())
    training = f"{record['samples']:,} | {record['hours']:.1f} | {record['hardware']}"
    rows = []
    for label, scores_by_dataset, config in variants:
        for dataset, scores in scores_by_dataset.items():
            paper = format_scores(get_paper_scores(config).get(dataset, {}))
            rows.append(
                f"| {label} | {dataset} | {format_scores(scores)} | {paper} | {training} | {links} |\n"
            )
    return "".join(rows)


def create_metafile(directory: str, records: dict[str, dict]) -> dict:
    method, title, url = PAPERS[directory]
    collection = dict(Name=method, Paper=dict(Title=title, URL=url), README=f"configs/{directory}/README.md")
    models = [
        {
            "Name": name,
            "In Collection": method,
            "Config": f"configs/{directory}/{name}.py",
            "Weights": f"zoo/{name}.safetensors",
            "Training log": f"zoo/{name}.log.jsonl",
            "Metadata": {"Iterations": record["steps"], "Training Resources": record["hardware"]},
            "Results": [
                dict(Task="Salient Object Detection", Dataset=dataset, Metrics=scores)
                for dataset, scores in record["scores"].items()
            ],
        }
        for name, record in records.items()
    ]
    return dict(Collections=[collection], Models=models)


def generate_files() -> dict[Path, str]:
    """Return the expected text of each file that holds the zoo's figures."""
    records: dict[str, dict[str, dict]] = defaultdict(dict)
    for path in sorted(ROOT.glob("zoo/*.json")):
        records[find_config(path.stem).parent.name][path.stem] = json.loads(path.read_text())
    metafiles = [f"configs/{directory}/metafile.yaml" for directory in PAPERS]
    files = {ROOT / "model-index.yml": yaml.safe_dump(dict(Import=metafiles))}
    for directory, metafile in zip(PAPERS, metafiles):
        files[ROOT / metafile] = yaml.safe_dump(
            create_metafile(directory, records[directory]), sort_keys=False
        )
        rows = "".join(format_rows(name, record) for name, record in records[directory].items())
        readme = ROOT / "configs" / directory / "README.md"
        files[readme] = TABLE_PATTERN.sub(rows and TABLE_HEADER + rows, readme.read_text())
    return files


if __name__ == "__main__":
    for output_path, text in generate_files().items():
        output_path.write_text(text)
