import hashlib
import json
import re

import pytest
import torch
from mmengine.optim import build_optim_wrapper

from mmsod.config import load_config
from mmsod.config_resolution import get_dataset_configs
from mmsod.data.layouts import LAYOUTS
from mmsod.engine.forward_backward import EagerPass
from mmsod.models.targets import stack_targets
from mmsod.paths import CONFIG_ROOT, list_shipped_configs
from mmsod.scoring.papers import format_paper_cells
from mmsod.utils.capture_checks import check_capturable
from tests.fake_graphs import NoHostSync
from tests.helpers import ROOT
from tests.model_helpers import build_untrained, create_random_batch

RELEASED_KEY_DIGESTS = json.loads((ROOT / "tests/released/0.2/state_dict_keys.json").read_text())
# The bundled portrait model has had more blocks since. Its earlier files carry their own config.
del RELEASED_KEY_DIGESTS["portrait"], RELEASED_KEY_DIGESTS["finetune_portrait"]


@pytest.mark.parametrize("name", list_shipped_configs())
def test_every_config_trains_and_predicts(name):
    config, model = build_untrained(name)
    key_digest = hashlib.sha256("\n".join(sorted(model.state_dict())).encode()).hexdigest()[:16]
    assert key_digest == RELEASED_KEY_DIGESTS.get(name, key_digest), "state-dict keys are frozen"
    optimizer = build_optim_wrapper(model, config.optim_wrapper)
    model.train()
    images, samples = create_random_batch(64, 80)
    batch = dict(inputs=(images * 50 + 120).clamp(0, 255).byte(), targets=stack_targets(samples))
    logged = {}
    with NoHostSync():
        check_capturable(model, lambda: logged.update(EagerPass(model, optimizer)(batch)))
    trainable = {key: value for key, value in model.named_parameters() if value.requires_grad}
    assert [
        key for key, value in trainable.items() if value.grad is None or not value.grad.isfinite().all()
    ] == []
    assert all("loss" in key for key in logged)
    last = next(value for value in reversed(trainable.values()) if value.grad.any())
    before = last.clone()
    optimizer.step()
    assert not torch.equal(last, before)

    model.eval()
    with torch.no_grad():
        (result,) = model.predict(torch.randn(1, 3, 67, 93))
    probability_map = result.seg_logits.data
    assert probability_map.shape == (1, 67, 93) and 0 <= probability_map.min() <= probability_map.max() <= 1
    assert torch.equal(result.pred_sem_seg.data.bool(), probability_map > 0.5)
    assert all(dataset.part == "val" for dataset in get_dataset_configs(config, "val")), "never test data"


@pytest.mark.parametrize("path", sorted(CONFIG_ROOT.glob("_base_/datasets/*.py")), ids=lambda path: path.stem)
def test_dataset_bases_name_known_layouts(path):
    config = load_config(path)
    sets = [
        spec
        for key in ("train_dataloader", "test_dataloader")
        for spec in config[key].dataset.get("sets", [])
    ]
    assert all(spec in LAYOUTS for spec in sets if isinstance(spec, str))


def test_itsds_encoder_and_adapters_learn_slowly_with_frozen_statistics():
    config, model = build_untrained("itsd_r50_duts")
    groups = build_optim_wrapper(model, config.optim_wrapper).optimizer.param_groups
    rates = {id(value): group["lr"] for group in groups for value in group["params"]}
    for name, value in model.named_parameters():
        assert not value.requires_grad or rates[id(value)] == pytest.approx(
            0.001 if "backbone" in name or "adapters" in name else 0.01
        )
    assert not model.train().backbone.bn1.training
    assert not model.backbone.layer3[0].bn2.weight.requires_grad


def test_one_setting_changes_every_size():
    config = load_config("itsd_r50_duts", {"resize.scale": (144, 72)})
    assert config.train_dataloader.dataset.pipeline[3].scales == [(128, 64), (144, 72), (160, 80)]
    resizes = [
        steps[1]
        for steps in (config.test_dataloader.dataset.pipeline, config.test_pipeline, config.tta_pipeline)
    ]
    assert resizes == [dict(type="ResizePhoto", scale=(144, 72), resample="lanczos")] * 3


def test_transform_keeps_its_explicit_size_and_tta_follows():
    config = load_config("cpd_r50_duts", {"test_dataloader.dataset.pipeline.1.scale": (64, 64)})
    config.merge_from_dict({"resize.scale": (128, 128)})
    assert config.test_dataloader.dataset.pipeline[1].scale == config.tta_pipeline[1].scale == (64, 64)
    assert config.train_dataloader.dataset.pipeline[2].scales == [(128, 128)]


def test_layer_decay():
    config, model = build_untrained("cpd-modern_dinov2-s_duts")
    groups = build_optim_wrapper(model, config.optim_wrapper).optimizer.param_groups
    rates = {value: group["lr"] for group in groups for value in group["params"]}
    blocks = model.backbone.timm_model.model.blocks
    expected = [1e-3 * 0.05 * 0.85 ** (11 - index) for index in range(12)]
    assert [rates[block.attn.qkv.weight] for block in blocks] == pytest.approx(expected)
    assert rates[model.decode_head.conv_seg.weight] == 1e-3


def test_tables_quote_the_papers_figures():
    checked = 0
    for page in CONFIG_ROOT.glob("*/README.md"):
        for name, row in re.findall(r"^\| `([\w-]+)` (.*)", page.read_text(), re.MULTILINE):
            assert all(cell in row for cell in format_paper_cells(name)), name
            checked += bool(format_paper_cells(name))
    assert checked == sum(bool(format_paper_cells(name)) for name in list_shipped_configs())
