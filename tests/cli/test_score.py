import csv
import json

import numpy as np
import pytest
from PIL import Image

from mmsod.scoring.tables import to_csv, to_latex, to_markdown
from tests.helpers import get_cli_error, run_cli, save_image

MASK = np.zeros((20, 20), np.uint8)
MASK[5:15, 5:15] = 255


@pytest.fixture(autouse=True)
def directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a", "b"):
        save_image(tmp_path / f"masks/{name}.png", MASK)
        save_image(tmp_path / f"perfect/{name}.png", MASK)
        save_image(tmp_path / f"_off $^$/{name}.bmp", np.roll(MASK, 2, 0))


def test_score_writes_every_report(tmp_path, capsys):
    reports = "--json o/s.json --csv s.csv --markdown s.md --latex s.tex --curves c.png --worst w.png"
    run_cli("score", "perfect", "_off $^$/", "--masks", "masks", *reports.split())
    scores = json.loads((tmp_path / "o/s.json").read_text())
    assert {name: row["MAE"] for name, row in scores.items()} == pytest.approx(
        {"perfect": 0, "_off $^$": 0.1}
    )
    assert [
        float(row["maxF"]) for row in csv.DictReader((tmp_path / "s.csv").read_text().splitlines())
    ] == pytest.approx([1, 0.8])
    assert "| perfect | **1.0000** |" in (tmp_path / "s.md").read_text()
    assert r"perfect & \textbf{1.0000}" in (tmp_path / "s.tex").read_text()
    assert "0.8000" in capsys.readouterr().out
    assert Image.open("c.png").width > 1000 and Image.open("w.png").width > 1000


def test_directories_with_one_name_stay_apart(tmp_path):
    for method, probability_map in (("x", MASK), ("y", 255 - MASK)):
        for name in ("a", "b"):
            save_image(tmp_path / f"{method}/set/{name}.png", probability_map)
    run_cli("score", "x/set", "y/set", "--masks", "masks", "--task", "portrait", "--json", "s.json")
    assert json.loads((tmp_path / "s.json").read_text()) == {"x/set": {"IoU": 1}, "y/set": {"IoU": 0}}


def test_invalid_inputs_are_rejected(tmp_path):
    assert "also an input" in get_cli_error("score", "perfect", "--masks", "masks", "--worst", "masks/a.png")
    for name in ("a", "b"):
        save_image(tmp_path / f"labels/{name}.png", MASK // 255)
    assert "only 0 and 1" in get_cli_error("score", "labels", "--masks", "masks", "--task", "shadow")
    (tmp_path / "perfect/b.png").unlink()
    assert "no map for masks/b.png" in get_cli_error("score", "perfect", "--masks", "masks")


def test_names_stay_text():
    scores = {"=cmd|<b>_\\input{x}%": {"MAE": 0.5}}
    assert to_csv(scores).splitlines()[1].startswith("'=cmd")
    assert r"| =cmd\|\<b\>\_\\input{x}% |" in to_markdown(scores)
    assert r"=cmd\textbar{}\textless{}b\textgreater{}\_\textbackslash{}input\{x\}\% &" in to_latex(scores)


def test_scores_say_how_they_were_made(tmp_path, capsys):
    save_image(tmp_path / "masks/b.png", MASK * 0)
    for name, probability_map in (("a", MASK // 5), ("b", MASK * 0)):
        save_image(tmp_path / f"faint/{name}.png", probability_map)
    for options, scaled, error in (([], True, 0), (["--no-scaling"], False, 0.1)):
        run_cli("score", "faint", "--masks", "masks", "--json", "s.json", *options)
        assert json.loads((tmp_path / "s.json").read_text())["faint"]["MAE"] == pytest.approx(error)
        record = json.loads((tmp_path / "s.meta.json").read_text())["methods"]["faint"]
        assert "above 128" in record.pop("mask_rule")
        assert record == dict(scaling=scaled, maps=2, empty_maps=1, empty_masks=1)
    assert "2 maps, not scaled" in capsys.readouterr().out
