"""The four released networks, through the converter, against the authors' own outputs."""

import json
import zlib

import numpy as np
import pytest
import torch

from mmsod.deploy.loading import load_model
from tests.helpers import ROOT, get_cli_error, run_cli

GOLDEN = ROOT / "tests" / "golden"
PARAMETERS = {
    "cpd_vgg16": 29_232_771,
    "cpd_r50": 47_851_075,
    "itsd_vgg16": 16_692_152,
    "itsd_r50": 26_075_640,
}


@pytest.mark.parametrize("name", PARAMETERS)
@torch.no_grad()
def test_golden_outputs(name, tmp_path):
    authors = {
        f"module.{key}": torch.tensor(
            np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape) * std + mean
        ).float()
        for key, (shape, mean, std) in json.loads((GOLDEN / f"{name}.json").read_text()).items()
    }
    torch.save(authors, tmp_path / "authors.pth", _use_new_zipfile_serialization=False)
    run_cli("convert", f"{name}_duts", tmp_path / "authors.pth", tmp_path / "ours.pth")
    model, _ = load_model(tmp_path / "ours.pth")
    assert sum(parameter.numel() for parameter in model.parameters()) == PARAMETERS[name]

    images, golden = torch.from_numpy(np.load(GOLDEN / "input.npy")).float(), np.load(GOLDEN / f"{name}.npz")
    if name.startswith("cpd"):
        maps = {"detection": model.compute_logits(images)}
        model.test_cfg.output = "attention"
        maps["attention"] = model.compute_logits(images)
    else:
        maps = model.decode_head.forward_maps(model.extract_feat(images))
        np.testing.assert_allclose(model.compute_logits(images), 2 * golden["final"], atol=2e-4, rtol=0)
    assert set(maps) == set(golden)
    for key, logits in maps.items():
        np.testing.assert_allclose(logits, golden[key], atol=1e-4, rtol=0, err_msg=key)


def test_another_networks_checkpoint_is_rejected(tmp_path):
    torch.save({"other.weight": torch.zeros(1)}, tmp_path / "other.pth")
    assert "not the authors' checkpoint" in get_cli_error(
        "convert", "cpd_r50_duts", tmp_path / "other.pth", tmp_path / "out.pth"
    )
    assert not (tmp_path / "out.pth").exists()
