"""Draws the README's image from the public-domain images that ship with scikit-image and mmsod."""

from pathlib import Path

import numpy as np
from skimage import data

from mmsod import Predictor
from mmsod.io.image_grid import draw_contact_sheet
from mmsod.io.spec import read_sample_image


def square(image: np.ndarray, left: int = 0) -> np.ndarray:
    side = min(image.shape[:2])
    return np.ascontiguousarray(image[:side, left : left + side])


subject = Predictor("saliency")(square(data.astronaut()[:330], left=50))
person = Predictor("portrait")(square(read_sample_image()))
shadow = Predictor("shadow")(square(data.coffee(), left=100))
groups = [
    (
        "saliency: image, matte, on white, on black",
        [subject.image, subject.alpha, *map(subject.composite, ("white", "black"))],
    ),
    (
        "portrait: image, matte, on green, on a blur",
        [person.image, person.alpha, *map(person.composite, ("#00b140", "blur"))],
    ),
    (
        "shadow: image, map, mask, the shadows alone",
        [shadow.image, shadow.map_bytes, shadow.mask * np.uint8(255), shadow.composite("white")],
    ),
]
draw_contact_sheet(groups, "The bundled models", columns=1, tile=260).save(
    Path(__file__).with_name("bundled.jpg"), quality=90
)
