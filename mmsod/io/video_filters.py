"""From decoded frames to the pixels that a player shows, through FFmpeg's filters."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from av.filter import Graph
from av.sidedata.sidedata import Type as SideDataType
from av.video.reformatter import ColorPrimaries, ColorTrc

# FFmpeg's numbers for color tags.
_UNSPECIFIED_COLORSPACE = 2  # PyAV's enum lacks this member
_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
# By the signs of the display matrix's entries a, b, c and d.
_ORIENTATION_FILTERS = {
    (1, 0, 0, 1): [],
    (-1, 0, 0, 1): [("hflip", None)],
    (1, 0, 0, -1): [("vflip", None)],
    (-1, 0, 0, -1): [("hflip", None), ("vflip", None)],
    (0, 1, -1, 0): [("transpose", "clock")],
    (0, -1, 1, 0): [("transpose", "cclock")],
    (0, 1, 1, 0): [("transpose", "cclock_flip")],
    (0, -1, -1, 0): [("transpose", "clock_flip")],
}


class FrameConverter:
    """To upright sRGB with square pixels. A frame of another shape is letterboxed to the first one's size."""

    def __init__(self, stream: Any) -> None:
        self._time_base = stream.time_base
        self._aspect_ratio = stream.sample_aspect_ratio or 1
        self._output_size: tuple[int, int] | None = None
        self._frame_properties: tuple = ()

    def __call__(self, frame: Any) -> np.ndarray:
        # The orientation changes only where a new recording starts.
        if frame.key_frame or not self._frame_properties:
            self._matrix = _read_display_matrix(frame)
        matrix = self._matrix
        properties = (
            frame.width,
            frame.height,
            frame.format.name,
            frame.colorspace,
            frame.color_range,
            matrix,
        )
        if properties != self._frame_properties:
            self._frame_properties, self._graph = properties, self._build_graph(frame, matrix)
        self._graph.push(frame)
        return np.ascontiguousarray(self._graph.pull().to_ndarray())

    def _build_graph(self, frame: Any, matrix: tuple[int, ...]) -> Any:
        orientation_filters = _get_orientation_filters(matrix)
        order = -1 if any(name == "transpose" for name, _ in orientation_filters) else 1
        width, height = (round(frame.width * self._aspect_ratio), frame.height)[::order]
        output_width, output_height = self._output_size = self._output_size or (width, height)
        factor = min(Fraction(output_width, width), Fraction(output_height, height))
        scaled_size = (round(width * factor), round(height * factor))

        has_alpha = any(component.is_alpha for component in frame.format.components)
        filters = [
            ("scale", _get_scale_options(frame, *scaled_size[::order])),
            ("format", "rgba" if has_alpha else "rgb24"),
            *orientation_filters,
        ]
        if scaled_size != self._output_size:
            filters.append(("pad", f"{output_width}:{output_height}:-1:-1"))
        graph = Graph()
        source = graph.add(
            "buffer",
            video_size=f"{frame.width}x{frame.height}",
            pix_fmt=frame.format.name,
            time_base=str(self._time_base),
            colorspace=str(frame.colorspace),
            range=str(frame.color_range),
        )
        nodes = [graph.add(name, options) for name, options in filters]
        graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
        return graph


def _read_display_matrix(frame: Any) -> tuple[int, ...]:
    """Its entries a, b, c and d, which rotate and mirror."""
    side_data = frame.side_data.get(SideDataType.DISPLAYMATRIX)
    if side_data is None:
        return 1, 0, 0, 1
    return tuple(np.frombuffer(side_data, np.int32)[[0, 1, 3, 4]].tolist())


def _get_orientation_filters(matrix: tuple[int, ...]) -> list[tuple[str, Any]]:
    largest = max(map(abs, matrix))
    # As in FFmpeg, a rotation within a degree of a right angle counts as one.
    signs = tuple(int(np.sign(entry)) if abs(entry) > 0.017 * largest else 0 for entry in matrix)
    if signs in _ORIENTATION_FILTERS:
        return _ORIENTATION_FILTERS[signs]  # type: ignore[index, return-value]
    return [("rotate", str(math.atan2(matrix[1], matrix[0])))]


def _get_scale_options(frame: Any, width: int, height: int) -> str:
    options = dict(w=width, h=height, flags="bicubic+accurate_rnd+full_chroma_int")
    if frame.colorspace == _UNSPECIFIED_COLORSPACE:  # players go by the size
        options["in_color_matrix"] = "bt709" if frame.height >= 720 or frame.width >= 1280 else "bt601"
    if frame.color_trc in _HDR_TRANSFERS or frame.color_primaries == ColorPrimaries.BT2020:
        options.update(out_primaries="bt709", out_transfer="bt709", intent="relative_colorimetric")
    return ":".join(f"{key}={value}" for key, value in options.items())
