"""The rendering options, defined once for the command, `Prediction` and the server."""

import dataclasses
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

from PIL import ImageColor

from mmsod.errors import InputError
from mmsod.io.images import MAX_PIXELS, DecodedImage, ImageSource, decode_image
from mmsod.io.outputs import IMAGE_FORMATS, normalize_format
from mmsod.io.provenance import compute_content_digest, compute_digest

OUTPUTS = ("map", "mask", "alpha", "cutout", "overlay")
DEFAULT_MARGIN = 0.05
MAX_RADIUS = 1000
Background = ImageSource | tuple[int, ...]
# 'blur', an RGB color, or an image.
ResolvedBackground = str | tuple[int, ...] | DecodedImage


class Option(NamedTuple):
    """How an option is written on the command line and in a query."""

    parse: Callable[[str], Any]
    metavar: str | None  # None for a flag
    help: str


def _parse_flag(text: str) -> bool:
    return {"true": True, "1": True, "false": False, "0": False}[text.lower()]


def _parse_integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.split("[,xX]", text)))


OPTIONS = {
    "threshold": Option(float, "P", "the probability above which a pixel is the subject (default: 0.5)"),
    "bounding_box": Option(_parse_integers, "LEFT,TOP,RIGHT,BOTTOM", "keep only what is in this rectangle"),
    "largest_component": Option(_parse_flag, None, "keep only the largest connected part of the subject"),
    "crop": Option(_parse_flag, None, "trim to the subject"),
    "canvas_size": Option(_parse_integers, "WIDTHxHEIGHT", "center the subject on this size, scaled to fit"),
    "margin": Option(float, "FRACTION", f"around a cropped or centered subject (default: {DEFAULT_MARGIN})"),
    "blur_radius": Option(float, "PIXELS", "of the background 'blur' (default: a 50th of the long side)"),
    "feather_radius": Option(float, "PIXELS", "fade the subject out over this distance inside its edge"),
}


def parse_option(name: str, text: str) -> Any:
    option = OPTIONS[name]
    try:
        return option.parse(text)
    except (ValueError, KeyError):
        expected = "a number" if option.parse is float else option.metavar or "true or false"
        raise InputError(f"{name} must be {expected}, got {text!r}") from None


def parse_color_or_blur(text: str) -> str | tuple[int, ...]:
    try:
        return text if text == "blur" else ImageColor.getrgb(text)[:3]
    except ValueError:
        raise InputError(f"the background {text!r} is not 'blur' or a color") from None


def resolve_background(background: Background) -> ResolvedBackground:
    if isinstance(background, tuple):
        if len(background) not in (3, 4) or not all(0 <= intensity <= 255 for intensity in background):
            raise InputError(f"a background color is three intensities from 0 to 255, got {background}")
        return background[:3]
    if isinstance(background, str) and (background == "blur" or not os.path.isfile(background)):
        try:
            return parse_color_or_blur(background)
        except InputError:
            raise InputError(f"the background {background!r} is not 'blur', a color or a file") from None
    return decode_image(background)


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"the threshold is a probability between 0 and 1, got {threshold}")


def _is_integer_sequence(values: Any, length: int) -> bool:
    is_sequence = isinstance(values, tuple | list) and len(values) == length
    return is_sequence and all(isinstance(value, Integral) for value in values)


@dataclass(frozen=True, eq=False)
class Rendering:
    """`OPTIONS` describes the fields from `threshold` on."""

    output: str
    format: str
    background: ResolvedBackground | None
    threshold: float | None = None
    bounding_box: tuple[int, int, int, int] | None = None
    largest_component: bool = False
    crop: bool = False
    canvas_size: tuple[int, int] | None = None
    margin: float = DEFAULT_MARGIN
    blur_radius: float | None = None
    feather_radius: float = 0

    @classmethod
    def create(
        cls,
        output: str | None = None,
        format: str = "png",
        background: Background | None = None,
        **options: Any,
    ) -> "Rendering":
        """The default output is the map, or the cut-out if there is a background."""
        if unknown_names := options.keys() - OPTIONS.keys():
            raise InputError(f"unknown option {min(unknown_names)!r}. Choose from {', '.join(OPTIONS)}")
        return cls(
            output or ("map" if background is None else "cutout"),
            normalize_format(format),
            None if background is None else resolve_background(background),
            **{name: value for name, value in options.items() if value is not None},
        )

    def __post_init__(self) -> None:
        self._check_output()
        self._check_geometry()
        check_threshold(self.threshold)
        for name, radius in dict(blur_radius=self.blur_radius, feather_radius=self.feather_radius).items():
            if radius is not None and not 0 <= radius <= MAX_RADIUS:
                raise InputError(f"{name} must be in the range [0, {MAX_RADIUS}], got {radius}")
        if self.blur_radius is not None and not isinstance(self.background, str):
            raise InputError("blur_radius needs the background 'blur'")
        if self.feather_radius and not self.uses_matte:
            raise InputError(f"feather_radius needs the output alpha or cutout, got {self.output}")

    def _check_output(self) -> None:
        if self.output not in OUTPUTS:
            raise InputError(f"the output is one of {', '.join(OUTPUTS)}, got {self.output!r}")
        if self.format not in IMAGE_FORMATS:
            raise InputError(f"an image's format is one of {', '.join(IMAGE_FORMATS)}, got {self.format!r}")
        if self.background is not None and self.output != "cutout":
            raise InputError("a background goes with the output cutout")
        if self.is_transparent and self.format == "jpg":
            raise InputError("jpg has no transparency: give a background, or choose png or webp")

    def _check_geometry(self) -> None:
        if not self.margin >= 0:
            raise InputError(f"margin must be a fraction of the subject's size, from 0 up, got {self.margin}")
        box, size = self.bounding_box, self.canvas_size
        if box is not None and not (_is_integer_sequence(box, 4) and box[0] < box[2] and box[1] < box[3]):
            raise InputError(f"bounding_box must be integers with left < right and top < bottom, got {box}")
        if size is not None and not (_is_integer_sequence(size, 2) and min(size) > 0):
            raise InputError(f"canvas_size must be a positive width and height, got {size}")
        if self.canvas_pixels > MAX_PIXELS:
            raise InputError(f"canvas_size is larger than the limit of {MAX_PIXELS // 10**6} megapixels")

    @property
    def canvas_pixels(self) -> int:
        return int(self.canvas_size[0]) * int(self.canvas_size[1]) if self.canvas_size else 0

    @property
    def is_transparent(self) -> bool:
        return self.output == "cutout" and self.background is None

    @property
    def uses_matte(self) -> bool:
        return self.output in ("alpha", "cutout")

    @cached_property
    def digest(self) -> str:
        """Options at their defaults are left out, so that adding an option changes no earlier digest."""
        background = self.background
        if isinstance(background, DecodedImage):
            background = compute_content_digest(background.pixels.tobytes() + (background.profile or b""))
        changed_options = [
            (field.name, getattr(self, field.name))
            for field in dataclasses.fields(self)
            if field.name in OPTIONS.keys() - {"crop", "margin"}
            and getattr(self, field.name) != field.default
        ]
        margin = self.margin if self.crop or self.canvas_size else None
        return compute_digest(self.output, background, margin, *changed_options)
