import argparse
from textwrap import indent

from mmsod.bundled_models import BUNDLED_MODELS, DEFAULT_MODEL, BundledModel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--paths", action="store_true", help="print only the files")


def run(args: argparse.Namespace) -> None:
    for model in BUNDLED_MODELS.values():
        print(model.path if args.paths else _format_model(model))


def _format_model(model: BundledModel) -> str:
    scores = ", ".join(f"{metric} {value:g}" for metric, value in model.scores.items())
    details = [
        f"task: {model.task.name}",
        f"scores: {scores} on {model.test_data}",
        f"config: {model.config}, or finetune_{model.name} to fine-tune it",
        f"terms: {model.license_terms}",
        f"file: {model.path} ({model.path.stat().st_size / 1e6:.0f} MB)",
    ]
    title = f"{model.name} (default)" if model.name == DEFAULT_MODEL else model.name
    return f"{title}: {model.purpose}\n" + indent("\n".join(details), "  ")
