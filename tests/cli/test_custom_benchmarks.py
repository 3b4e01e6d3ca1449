"""`mmsod score --dataset` and `--runs`, and the camouflage and DIS5K layouts."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from mmsod.data.layouts import find_dataset
from tests.helpers import get_cli_error, run_cli, save_image


def create_map(column_count):
    """Its IoU with the full mask is a tenth of `column_count`."""
    return np.broadcast_to(np.arange(10) < column_count, (10, 10)) * np.uint8(255)


@pytest.fixture(autouse=True)
def maps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_image(Path("masks/1.png"), create_map(10))
    Path("labels").mkdir()
    Path("labels/1.txt").write_text("0 0 0 1 0 1 1 0 1")
    for run, column_count in {"ours/0": 6, "ours/1": 8, "theirs/0": 5, "theirs/1": 5}.items():
        save_image(Path(run, "a_b/1.png"), create_map(column_count))
        save_image(Path(run, "+c/1.png"), create_map(column_count - 1))


def score(*arguments, command=run_cli):
    return command(
        "score", *arguments, "--dataset=a_b=masks", "--dataset=+c=labels", "--metrics", "IoU", "maxF"
    )


def test_custom_datasets_give_tables_and_figures():
    for name in ("a_b", "+c"):
        save_image(Path("images", name, "1.png"), create_map(3))
    figures = ["--curves=curves.png", "--compare=compare.png", "--worst=worst.png", "--images=images"]
    score("ours/0", "ours/1", "--json=s.json", "--latex=s.tex", "--csv=s.csv", "--baseline=0", *figures)
    scores = json.loads(Path("s.json").read_text())
    assert [scores[method][name]["IoU"] for method in "01" for name in ("a_b", "+c")] == [0.6, 0.5, 0.8, 0.7]
    assert r"\multicolumn{2}{c}{a\_b}" in Path("s.tex").read_text() and "'+c IoU" in Path("s.csv").read_text()
    assert all(Path(f"{name}.png").stat().st_size > 1000 for name in ("curves", "compare", "worst"))


def test_runs_give_mean_and_deviation_in_every_format(capsys):
    score(
        "ours", "theirs", "--runs", *(f"--{name}=s.{name}" for name in ("json", "csv", "markdown", "latex"))
    )
    deviation = pytest.approx(0.02**0.5)
    assert json.loads(Path("s.json").read_text())["ours"]["a_b"]["IoU"] == dict(
        mean=pytest.approx(0.7), std=deviation
    )
    row = next(csv.DictReader(Path("s.csv").read_text().splitlines()))
    assert (float(row["a_b IoU"]), float(row["a_b IoU std"])) == (pytest.approx(0.7), deviation)
    assert "*0.7000 ± 0.1414" in capsys.readouterr().out
    assert "**0.7000 ± 0.1414**" in Path("s.markdown").read_text()
    assert r"\textbf{0.7000 $\pm$ 0.1414}" in Path("s.latex").read_text()


def test_invalid_datasets_and_runs_name_the_reason():
    assert "'a_b' is named twice" in score("ours/0", "--dataset=a_b=labels", command=get_cli_error)
    assert "takes NAME=LABELS" in score("ours/0", "--dataset=masks", command=get_cli_error)
    assert "two or more runs" in score("masks", "--runs", command=get_cli_error)
    Path("ours/1/a_b/1.png").unlink()
    assert "ours/1/a_b: 1 error(s):\n  no map for masks/1.png" in score(
        "ours", "--runs", command=get_cli_error
    )
    Path("ours/1/a_b").rmdir()
    assert "ours/1 lacks maps of a_b" in score("ours", "--runs", command=get_cli_error)


@pytest.mark.parametrize(
    ("name", "images", "masks"),
    [
        ("CAMO", "TestDataset/CAMO/Imgs", "GT"),
        ("NC4K", "COD-TestDataset/NC4K/Imgs", "GT"),
        ("COD10K", "COD10K-v3/Test/Image", "GT_Object"),
        ("COD-train", "TrainDataset/Imgs", "GT"),
        ("DIS-TE3", "DIS5K/DIS-TE3/im", "gt"),
    ],
)
def test_published_layouts(name, images, masks):
    for stem in ["COD10K-CAM-1", *["COD10K-NonCAM-1"] * (name == "COD10K")]:
        save_image(Path("data", images, f"{stem}.jpg"), create_map(3))
        save_image(Path("data", images).with_name(masks) / f"{stem}.png", create_map(3))
    pairs, errors, _ = find_dataset(name, "data")
    assert [pair.name for pair in pairs] == ["COD10K-CAM-1"] and not errors
