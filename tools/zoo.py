"""Train, score and pack models of the zoo, and record their figures. An interrupted run resumes."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from mmengine.device import get_device

from mmsod.checkpoint import read_checkpoint
from mmsod.engine.work_directory import list_step_checkpoints
from mmsod.io.files import atomic_path
from mmsod.scoring.training_curves import draw_curves
from mmsod.utils.hardware import get_cpu_name
from mmsod.utils.parallel import count_usable_cores

DEFAULT_CONFIGS = ("cpd-short_r50_duts", "itsd_r50_duts")
ZOO_DIRECTORY = Path(__file__).parent.parent / "zoo"


def run_mmsod(*arguments: object) -> None:
    if exit_code := subprocess.run([sys.executable, "-m", "mmsod", *map(str, arguments)]).returncode:
        sys.exit(exit_code)


def compute_scores(config: str, weights: Path, options: list[str]) -> dict[str, dict[str, float]]:
    """Return the scores of `mmsod test`, by dataset and metric."""
    with tempfile.TemporaryDirectory() as work_directory:
        run_mmsod("test", config, weights, "--work-dir", work_directory, *options)
        logged = json.loads(next(Path(work_directory).glob("*/*.json")).read_text())
    scores: dict[str, dict[str, float]] = {}
    for key, value in logged.items():
        dataset, _, metric = key.rpartition("/")
        if dataset:
            scores.setdefault(dataset, {})[metric] = round(value, 5)
    return scores


def read_scalar_log(work_directory: Path) -> list[dict]:
    """Join the logs of a run's processes. A step that a resumed process repeated counts once."""
    rows = {}
    for path in sorted(work_directory.glob("*/vis_data/scalars.json")):
        for line in path.read_text().split("\n")[:-1]:  # a killed process can leave a partial last line
            row = json.loads(line)
            rows[row["step"], "loss" not in row] = row
    return [rows[key] for key in sorted(rows)]


def get_hardware_name() -> str:
    return (
        torch.cuda.get_device_name()
        if get_device() == "cuda"
        else f"{get_cpu_name()}, {count_usable_cores()} core(s)"
    )


def build_model_record(config: str, work_root: Path, zoo_directory: Path, options: list[str]) -> None:
    name = Path(config).stem
    work_directory, weights = work_root / name, zoo_directory / f"{name}.safetensors"
    run_mmsod("train", config, "--resume", "--work-dir", work_directory, *options)
    checkpoint = list_step_checkpoints(work_directory)[-1]
    meta = read_checkpoint(checkpoint)["meta"]
    run_mmsod("pack", checkpoint, weights)

    scalar_log = read_scalar_log(work_directory)
    step_seconds = [row["time"] for row in scalar_log if "loss" in row]
    record = dict(
        steps=meta["iter"],
        samples=meta["iter"] * meta["run"]["batch"],
        hardware=get_hardware_name(),
        hours=round(meta["iter"] * sum(step_seconds) / len(step_seconds) / 3600, 3),
        scores=compute_scores(config, weights, options),
        unpacked_scores=compute_scores(config, checkpoint, options),
    )
    if meta["mmsod_config"]["model"]["type"] == "CPD":
        attention_options = [*options, "--cfg-options", "model.test_cfg.output=attention"]
        record["attention_scores"] = compute_scores(config, weights, attention_options)

    with atomic_path(zoo_directory / f"{name}.log.jsonl") as temp_path:
        temp_path.write_text("".join(f"{json.dumps(row)}\n" for row in scalar_log))
    draw_curves(work_directory, zoo_directory / f"{name}.png")
    with atomic_path(zoo_directory / f"{name}.json") as temp_path:
        temp_path.write_text(f"{json.dumps(record, indent=2)}\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `mmsod train` and `mmsod test`.", allow_abbrev=False
    )
    parser.add_argument("--configs", nargs="+", default=DEFAULT_CONFIGS)
    parser.add_argument("--work-root", type=Path, default="work_dirs")
    parser.add_argument("--zoo-directory", type=Path, default=ZOO_DIRECTORY)
    args, options = parser.parse_known_args()
    for config in args.configs:
        build_model_record(config, args.work_root, args.zoo_directory, options)


if __name__ == "__main__":
    main()
