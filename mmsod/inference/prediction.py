"""One image's result, and the images that can be made from it."""

import os
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageOps

from mmsod.errors import InputError
from mmsod.inference import compositing
from mmsod.inference.rendering import (
    DEFAULT_MARGIN,
    Background,
    Rendering,
    ResolvedBackground,
)
from mmsod.io.color_profiles import convert_profile
from mmsod.io.files import get_suffix
from mmsod.io.images import DecodedImage
from mmsod.io.outputs import encode_image, quantize_map, write_bytes
from mmsod.io.provenance import ProvenanceTag, compute_digest
from mmsod.matting.foreground_estimation import estimate_foreground
from mmsod.matting.matte import Matting, compute_matte

_OVERLAY_COLOR = (255, 64, 32)
# At about 20 bytes a pixel, this keeps the images in flight within 2 GB.
PIXELS_IN_FLIGHT = 100_000_000
_PREVIEW_SIZE = (768, 768)
_BOUNDARY_KERNEL = np.ones((7, 7), np.uint8)


@dataclass(eq=False, repr=False)
class Prediction:
    """One image's result. Every array has the size of the upright image."""

    image: np.ndarray
    """Height x width x 3 RGB uint8 values."""
    map: np.ndarray
    """The probability of foreground, as float32 from 0 to 1."""
    threshold: float = 0.5
    icc_profile: bytes | None = None
    source_rgba: np.ndarray | None = None
    """The image with its own transparency, if it has any."""
    has_subject: bool = True
    """False for a shadow, which has no edge to matte."""
    matting: Matting = compute_matte
    """Computes `matte` from the image and the map."""
    origin: ProvenanceTag = field(default_factory=ProvenanceTag)
    matte: np.ndarray | None = None
    """Alpha before the image's own transparency. It is worked out on first use, unless it is given."""
    dpi: tuple[float, float] | None = None
    frame_count: int = 1
    """How many pages or frames the input has. The prediction is of the first."""
    region: np.ndarray | None = None
    """The pixels to which the subject has been restricted, if it has been."""
    feather_radius: float = 0

    def __repr__(self) -> str:
        height, width = self.map.shape
        return f"<Prediction {width}x{height}, {self.mask.mean():.1%} foreground>"

    def _repr_png_(self) -> bytes:
        """A notebook shows the cut-out, or a shadow's overlay, reduced to fit a cell."""
        preview = Image.fromarray(self.cutout if self.has_subject else self.overlay)
        preview.thumbnail(_PREVIEW_SIZE)
        return encode_image(np.asarray(preview), "png", self.icc_profile, ProvenanceTag())

    @property
    def mask(self) -> np.ndarray:
        """A boolean array of the pixels whose probability exceeds the threshold."""
        return self.map > self.threshold

    @property
    def map_bytes(self) -> np.ndarray:
        """The map from 0 to 255, as it is saved and scored."""
        return quantize_map(self.map)

    @property
    def alpha(self) -> np.ndarray:
        """The matte as uint8: 0 away from the subject and 255 inside it."""
        matte = self._get_matte() if self.region is None else self._get_matte() * self.region
        if self.feather_radius:
            matte = compositing.feather_alpha(matte, self.feather_radius)
        return (
            matte
            if self.source_rgba is None
            else cv2.multiply(matte, self.source_rgba[..., 3], scale=1 / 255)
        )

    def _get_matte(self) -> np.ndarray:
        if self.matte is None:
            self.matte = (
                self.matting(self.image, self.map, self.threshold) if self.has_subject else self.map_bytes
            )
        return self.matte

    def _estimate_foreground(self, channels: int) -> np.ndarray:
        colors = (
            self.image if self.source_rgba is None else cv2.cvtColor(self.source_rgba, cv2.COLOR_RGBA2RGB)
        )
        pixels = cv2.cvtColor(colors, cv2.COLOR_RGB2RGBA) if channels == 4 else colors.copy()
        return estimate_foreground(colors, self._get_matte(), pixels) if self.has_subject else pixels

    @property
    def cutout(self) -> np.ndarray:
        """RGBA uint8 values, not premultiplied, with the old background taken out of the edge.

        What is fully transparent is erased rather than just hidden, except for a band in the subject's
        colors that keeps later resampling from darkening the edge.
        """
        pixels, alpha = self._estimate_foreground(4), self.alpha
        pixels[..., 3] = alpha
        whole_pixels = pixels.view(np.uint32)[..., 0]
        whole_pixels *= cv2.dilate(alpha, _BOUNDARY_KERNEL) > 0
        return pixels

    @property
    def overlay(self) -> np.ndarray:
        """RGB uint8 values with the foreground tinted."""
        tint = self._create_background(_OVERLAY_COLOR, self.map.shape)
        return compositing.blend_images(tint, self.image, self.map_bytes // 2)

    def composite(self, background: Background) -> np.ndarray:
        """An RGB uint8 array of the subject on a color, on 'blur', or on an image cropped to fit."""
        return self.render(background=background)

    def render(
        self, output: str | None = None, background: Background | None = None, **options: Any
    ) -> np.ndarray:
        """The pixels that `encode` stores, as a uint8 array."""
        rendering = Rendering.create(output, "png", background, **options)
        return self.select_subject(rendering).draw(rendering)

    def encode(
        self,
        output: str | None = None,
        format: str = "png",
        background: Background | None = None,
        crop: bool = False,
        margin: float = DEFAULT_MARGIN,
        **options: Any,
    ) -> bytes:
        """The file that `mmsod predict` writes with the options of these names, such as `canvas_size`."""
        rendering = Rendering.create(output, format, background, crop=crop, margin=margin, **options)
        return self.select_subject(rendering).encode_as(rendering)

    def save(
        self,
        path_or_file: str | os.PathLike | BinaryIO,
        output: str | None = None,
        format: str | None = None,
        background: Background | None = None,
        crop: bool = False,
        margin: float = DEFAULT_MARGIN,
        **options: Any,
    ) -> None:
        """Like `encode`. The format is by default the path's extension, or else png."""
        if isinstance(path_or_file, str | os.PathLike):
            format, write = format or get_suffix(path_or_file), partial(write_bytes, Path(path_or_file))
        elif hasattr(path_or_file, "write"):
            write = path_or_file.write  # type: ignore[assignment]
        else:
            raise InputError(
                f"a result is saved to a path or a binary file, not this {type(path_or_file).__name__}"
            )
        write(self.encode(output, format or "png", background, crop, margin, **options))

    def select_subject(self, rendering: Rendering) -> "Prediction":
        """Apply the options that decide what the subject is. `draw` and `encode_as` apply the others."""
        selected = self
        if rendering.threshold not in (None, self.threshold):
            selected = replace(selected, threshold=rendering.threshold or self.threshold, matte=None)
        if rendering.bounding_box:
            selected = selected._restrict_to(
                compositing.create_box_region(self.map.shape, rendering.bounding_box)
            )
        if rendering.largest_component:
            selected = selected._restrict_to(compositing.find_largest_component_region(selected.mask))
        if rendering.feather_radius:
            selected = replace(selected, feather_radius=rendering.feather_radius)
        return selected

    def _restrict_to(self, region: np.ndarray) -> "Prediction":
        region = region if self.region is None else region & self.region
        return replace(self, map=self.map * region, region=region, matte=None)

    def is_empty(self, rendering: Rendering) -> bool:
        return not self._get_subject(rendering).any()

    def _get_subject(self, rendering: Rendering) -> np.ndarray:
        return self.alpha if rendering.uses_matte else self.mask.view(np.uint8)

    def encode_as(self, rendering: Rendering) -> bytes:
        tag = ProvenanceTag(self.origin.source, compute_settings_digest(self.origin.settings, rendering))
        return encode_image(self.draw(rendering), rendering.format, self.icc_profile, tag, self.dpi)

    def draw(self, rendering: Rendering) -> np.ndarray:
        if rendering.canvas_size:
            return self._draw_on_canvas(rendering, rendering.canvas_size)
        if rendering.background is None:
            pixels = self._get_output(rendering.output)
        else:
            background = self._create_background(rendering.background, self.map.shape, rendering.blur_radius)
            pixels = compositing.blend_images(self._estimate_foreground(3), background, self.alpha)
        if rendering.crop:
            return pixels[compositing.find_subject_window(self._get_subject(rendering), rendering.margin)]
        return pixels

    def _get_output(self, output: str) -> np.ndarray:
        if output == "mask":
            return self.mask * np.uint8(255)
        return self.map_bytes if output == "map" else getattr(self, output)

    def _draw_on_canvas(self, rendering: Rendering, size: tuple[int, int]) -> np.ndarray:
        window = compositing.find_subject_window(self._get_subject(rendering), margin=0)
        subject = self._get_output(rendering.output)[window]
        canvas = compositing.center_on_canvas(subject, size, rendering.margin, rendering.output == "mask")
        if rendering.background is None:
            return canvas
        background = self._create_background(rendering.background, canvas.shape[:2], rendering.blur_radius)
        return compositing.blend_images(canvas[..., :3], background, canvas[..., 3])

    def _create_background(
        self, background: ResolvedBackground, shape: tuple[int, ...], blur_radius: float | None = None
    ) -> np.ndarray:
        """In the image's own color space. A color is given in sRGB."""
        if isinstance(background, str):
            background = DecodedImage(
                compositing.blur_background(self.image, self.alpha, blur_radius), self.icc_profile
            )
        if not isinstance(background, DecodedImage):
            color = convert_profile(np.array([[background]], np.uint8), None, self.icc_profile)[0, 0]
            return cv2.merge([np.full(shape, intensity, np.uint8) for intensity in color])
        pixels = background.pixels
        if pixels.shape[:2] != shape:
            pixels = np.asarray(ImageOps.fit(Image.fromarray(pixels), (shape[1], shape[0])))
        return convert_profile(pixels, background.profile, self.icc_profile)


def compute_settings_digest(predictor_digest: str, rendering: Rendering) -> str:
    return compute_digest(predictor_digest, rendering.digest)[:16]
