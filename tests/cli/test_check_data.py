import numpy as np
from PIL import Image

from mmsod.data.synthetic import write_shapes
from tests.helpers import get_cli_error, read_pixels, run_cli, save_image


def test_all_errors_at_once(few_shapes, tmp_path, capsys):
    images, masks = few_shapes / "images", few_shapes / "masks"
    (masks / "0000.png").unlink()
    (images / "0001.jpg").write_bytes((images / "0001.jpg").read_bytes()[:900])
    save_image(masks / "0002.png", np.zeros((3, 3), np.uint8))
    save_image(masks / "0003.png", read_pixels(masks / "0003.png") * 0)
    save_image(masks / "0004.png", read_pixels(masks / "0004.png") | 255)
    assert "3 error(s)" in get_cli_error("check-data", images, masks, "--sheet", tmp_path / "sheet.png")
    report = capsys.readouterr().out
    for expected in (
        "0000.jpg: no mask",
        "0001.jpg: unreadable",
        "0002.png is 3x3",
        "2 usable pairs",
        "mean 50.0%",
        "empty masks: 1",
        "full masks: 1",
    ):
        assert expected in report
    assert Image.open(tmp_path / "sheet.png").width > 1000


def test_recompressed_training_image_in_the_test_set(tmp_path, capsys):
    train, test = tmp_path / "DUTS-TR", tmp_path / "ECSSD"
    write_shapes(train / "DUTS-TR-Image", train / "DUTS-TR-Mask", 20)
    write_shapes(test / "images", test / "ground_truth_mask", 20, seed=5)
    save_image(
        test / "images/copy.jpg", Image.open(train / "DUTS-TR-Image/0007.jpg").resize((200, 200)), quality=80
    )
    save_image(test / "ground_truth_mask/copy.png", np.zeros((200, 200), np.uint8))
    run_cli("check-data", "cpd_r50_duts", "--data-root", tmp_path, "--sheet", tmp_path / "sheet.png")
    report = capsys.readouterr().out
    assert "both train DUTS-TR and test ECSSD: 1\n" in report and "0007.jpg = " in report
    assert "test HKU-IS: not found, skipped" in report
