"""`mmsod score` on several methods and sets."""

import csv
import json
import shutil
import subprocess

import cv2
import numpy as np
import pytest
from PIL import Image

from mmsod.data.synthetic import write_shapes
from tests.helpers import get_cli_error, read_pixels, run_cli, save_image

MASKS = {"ECSSD": "data/ECSSD/ground_truth_mask", "DUTS-TE": "data/DUTS-TE/DUTS-TE-Mask"}
DIRECTORIES = {"best": ("ECSSD", "DUTS-TE"), "middle_&": ("ecssd", "DUTS_test"), "worst": ("ECSSD", "DUTS")}


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shapes(tmp_path / "data/ECSSD/images", tmp_path / MASKS["ECSSD"], 12)
    write_shapes(tmp_path / "data/DUTS-TE/DUTS-TE-Image", tmp_path / MASKS["DUTS-TE"], 8, seed=1)
    for shift, (method, directories) in enumerate(DIRECTORIES.items(), start=1):
        for directory, masks in zip(directories, MASKS.values()):
            for path in (tmp_path / masks).iterdir():
                save_image(
                    tmp_path / method / directory / path.name,
                    cv2.blur(np.roll(read_pixels(path), 2 * shift, 0), (5, 5)),
                )
    (tmp_path / "worst/DUTS/0003.png").unlink()


def read_json(name):
    with open(name) as file:
        return json.load(file)


@pytest.mark.parametrize("in_processes", [False, True])
def test_cells_match_single_dataset_scores_and_incomplete_datasets_are_skipped(
    in_processes, capsys, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr("mmsod.scoring.offline_evaluation._MIN_MAPS_FOR_PROCESSES", 1 if in_processes else 1000)
        run_cli("score", *DIRECTORIES, "--data-root", "data", "--json", "all.json")
    assert "worst/DUTS lacks 1 of 8 maps" in capsys.readouterr().err
    table = read_json("all.json")
    assert [list(row) for row in table.values()] == [list(MASKS), list(MASKS), ["ECSSD"]]
    for method, row in table.items():
        for (name, scores), directory in zip(row.items(), DIRECTORIES[method]):
            run_cli("score", f"{method}/{directory}", "--masks", MASKS[name], "--json", "one.json")
            assert read_json("one.json") == {directory: scores}


def test_tables_and_figures(tmp_path, capsys):
    reports = "--markdown t.md --latex t.tex --csv t.csv --curves c.png --compare q.png --worst w.png"
    run_cli("score", *DIRECTORIES, "--data-root", "data", "--metrics", "MAE", "boundaryIoU", *reports.split())
    best, middle, worst = (tmp_path / "t.md").read_text().splitlines()[2:]
    assert best.count("**") == 8 and middle.count("*") == 4 and worst.endswith("| - | - |")
    assert next(csv.reader((tmp_path / "t.csv").read_text().splitlines()))[1:3] == [
        "ECSSD MAE",
        "ECSSD boundaryIoU",
    ]
    assert "* best, + second best" in capsys.readouterr().out
    assert (Image.open("c.png").width, Image.open("q.png").width) == (2 * 1020, 5 * 390)
    latex = (tmp_path / "t.tex").read_text()
    assert r"middle\_\& & \underline{" in latex and r"\multicolumn{2}{c}{DUTS-TE}" in latex
    if shutil.which("pdflatex"):
        (tmp_path / "paper.tex").write_text(r"\documentclass{article}\begin{document}\input{t}\end{document}")
        subprocess.run(["pdflatex", "-halt-on-error", "paper"], check=True, stdin=subprocess.DEVNULL)


def test_list_chooses_the_compared_images(tmp_path):
    command = ["score", *DIRECTORIES, "--data-root", "data", "--compare", "q.png", "--list", "list.txt"]
    (tmp_path / "list.txt").write_text("0001")
    assert "several datasets" in get_cli_error(*command)
    (tmp_path / "list.txt").write_text("DUTS-TE/0001.jpg")
    run_cli(*command)
    assert Image.open("q.png").height < 2 * 390


def test_intervals_distinguish_an_improvement_from_noise(tmp_path, capsys):
    shutil.copytree("best", "twin")
    save_image(tmp_path / "twin/ECSSD/0000.png", read_pixels(f"{MASKS['ECSSD']}/0000.png"))
    run_cli(
        "score", "best", "twin", "worst", "--baseline", "best", "--metrics", "maxF", "MAE", "--json", "s.json"
    )
    scores, meta = read_json("s.json"), read_json("s.meta.json")["methods"]
    worse, luck = (meta[method]["ECSSD"]["differences"]["maxF"] for method in ("worst", "twin"))
    assert worse["value"] == pytest.approx(scores["worst"]["ECSSD"]["maxF"] - scores["best"]["ECSSD"]["maxF"])
    assert worse["low"] < worse["value"] < worse["high"] < 0 and luck["low"] <= 0 < luck["value"]
    (line,) = [line for line in capsys.readouterr().out.splitlines() if "twin ECSSD maxF" in line]
    assert line.endswith("within noise")
