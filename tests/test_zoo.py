"""`make zoo` on a tiny config."""

import json
import runpy
import sys

import pytest

from tests.engine.processes import start_process, wait_for_log
from tests.helpers import ROOT, get_pair_options, read_log, read_test_scores, run_cli


def test_killed_run_resumes_and_records_the_packed_files_scores(few_shapes, tmp_path, monkeypatch):
    options = [*get_pair_options(few_shapes), "--cfg-options", "train_cfg.max_iters=30", "batch_size=2"]
    options += ["default_hooks.checkpoint.interval=5", "default_hooks.logger.interval=1"]
    command = [sys.executable, ROOT / "tools/zoo.py", "--configs=cpd_tiny_demo", f"--work-root={tmp_path}"]
    with start_process([*command, f"--zoo-directory={tmp_path}/zoo", *options], tmp_path / "log") as process:
        wait_for_log("iter_5.pth", tmp_path / "log", process)

    build_model_record = runpy.run_path(str(ROOT / "tools/zoo.py"))["build_model_record"]
    monkeypatch.setitem(build_model_record.__globals__, "run_mmsod", run_cli)  # saves starting five processes
    build_model_record("cpd_tiny_demo", tmp_path, tmp_path / "zoo", options)
    assert "resumed epoch: 0, iter: " in read_log(tmp_path / "cpd_tiny_demo")
    rows = map(json.loads, (tmp_path / "zoo/cpd_tiny_demo.log.jsonl").read_text().splitlines())
    assert [row["step"] for row in rows if "loss" in row] == list(range(1, 31))

    record = json.loads((tmp_path / "zoo/cpd_tiny_demo.json").read_text())
    run_cli(
        "test",
        "cpd_tiny_demo",
        tmp_path / "zoo/cpd_tiny_demo.safetensors",
        "--work-dir",
        tmp_path / "test",
        *options,
    )
    assert record["scores"]["custom"]["MAE"] == pytest.approx(
        read_test_scores(tmp_path / "test")["custom/MAE"], abs=1e-5
    )
    assert record["samples"] == 60 and record["attention_scores"] != record["scores"]


def test_tables_and_metafiles_match_the_recorded_figures():
    for path, expected in runpy.run_path(str(ROOT / "tools/zoo_tables.py"))["generate_files"]().items():
        assert path.read_text() == expected, "run python tools/zoo_tables.py"


def test_table_rows_pair_measured_scores_with_the_papers():
    scores, attention_scores = (dict(ECSSD=dict(maxF=value, MAE=0.05)) for value in (0.9, 0.8))
    record = dict(scores=scores, attention_scores=attention_scores, samples=1000, hours=2, hardware="CPU")
    rows = runpy.run_path(str(ROOT / "tools/zoo_tables.py"))["format_rows"]("cpd-short_r50_duts", record)
    assert "| ECSSD | .900 / .050 | .939 / .037 | 1,000 | 2.0 | CPU |" in rows
    assert "as CPD-A | ECSSD | .800 / .050 | .934 / .043 |" in rows
