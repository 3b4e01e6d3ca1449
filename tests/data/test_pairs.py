import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsod.data.pairs import Pair, find_header_errors, pair_directories, read_list, split_pairs
from mmsod.errors import InputError
from tests.helpers import save_image, save_with_orientation

BLANK = np.zeros((6, 8), np.uint8)


def pairing(root, images, masks, **options):
    for directory, names in (("images", images), ("masks", masks)):
        for name in names:
            save_image(root / directory / name, BLANK)
    return pair_directories(root / "images", root / "masks", **options)


def test_pairs_match_by_name(tmp_path):
    images = [
        "10.JPG",
        "a.b.jpeg",
        "café.jpg",
        "sub/10.png",
        "x.jpg",
        "y.jpg",
        ".hidden.jpg",
        "__MACOSX/z.jpg",
    ]
    masks = [
        "10.png",
        "a.b.PNG",
        unicodedata.normalize("NFD", "café.png"),
        "sub/10.bmp",
        "x_mask.png",
        "y.jpg.png",
        "._10.png",
    ]
    (tmp_path / "images").mkdir()
    (tmp_path / "images" / "Thumbs.db").write_bytes(b"litter")
    pairs, errors, _ = pairing(tmp_path, images, masks)
    assert errors == []
    assert [(pair.image, pair.mask) for pair in pairs] == [
        (str(tmp_path / "images" / image), str(tmp_path / "masks" / mask))
        for image, mask in zip(images[:6], masks)
    ]


def test_every_unmatched_or_doubled_name_is_reported(tmp_path):
    errors = "\n".join(pairing(tmp_path, ["a.jpg", "a.png", "b.jpg"], ["a.png", "c.png"]).errors)
    for expected in ("a.png: several files with one name", "b.jpg: no mask", "c.png: no image"):
        assert expected in errors


def test_one_directory_cannot_be_both(tmp_path):
    with pytest.raises(InputError, match="two separate directories"):
        pair_directories(tmp_path, tmp_path)


@pytest.mark.parametrize("text", ["a\nb.c", "\ufeffa.jpg\r\n\r\n b.c.PNG \r\na\r\n", '"a.jpg"\r./b.c\r'])
def test_lists_as_people_type_them(text, tmp_path):
    (tmp_path / "list.txt").write_bytes(text.encode())
    result = pairing(
        tmp_path, ["a.jpg", "b.c.jpg", "d.jpg"], ["a.png", "b.c.png"], list_file=tmp_path / "list.txt"
    )
    assert ([pair.name for pair in result.pairs], result.errors) == (["a", "b.c"], [])


def test_lists_that_cannot_be_followed(tmp_path):
    (tmp_path / "list.txt").write_text("a\ntypo")
    assert (
        "lists 'typo'" in pairing(tmp_path, ["a.jpg"], ["a.png"], list_file=tmp_path / "list.txt").errors[0]
    )
    (tmp_path / "list.txt").write_text("a", encoding="utf-16")
    with pytest.raises(InputError, match=r"list\.txt: not UTF-8"):
        read_list(tmp_path / "list.txt")


def test_quick_errors(tmp_path):
    names = ["good.png", "size.png", "turned.png", "broken.png", "classes.png"]
    pairs = pairing(tmp_path, names, names).pairs
    save_image(tmp_path / "masks/size.png", BLANK[1:])
    save_with_orientation(tmp_path / "images/turned.png", BLANK, 6)
    (tmp_path / "images/broken.png").write_bytes(b"")
    save_image(tmp_path / "masks/classes.png", np.arange(48, dtype=np.uint8).reshape(6, 8) % 3)
    broken, classes, size = find_header_errors(pairs)
    assert "broken.png: unreadable" in broken and "classes.png: a multi-class" in classes and "is 8x5" in size


@given(st.sets(st.text(max_size=4), min_size=2), st.floats(0.01, 0.99))
def test_split_is_a_partition_whatever_the_order(names, fraction):
    pairs = [Pair(name, "", "") for name in sorted(names)]
    parts = split_pairs(pairs, fraction)
    assert parts["train"] and parts["val"] and sorted(parts["train"] + parts["val"]) == pairs
    assert parts == split_pairs(pairs[::-1], fraction)
