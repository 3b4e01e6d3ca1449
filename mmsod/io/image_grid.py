"""Captioned grids of small images."""

import importlib.util
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

_GAP, _LINE = 4, 22


def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Matplotlib's font covers more of Unicode than Pillow's. The small install has only Pillow's."""
    matplotlib = importlib.util.find_spec("matplotlib")
    if not (matplotlib and matplotlib.origin):
        return ImageFont.load_default(size)
    return ImageFont.truetype(Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def draw_labeled_grid(rows: Iterable[Mapping[str, np.ndarray]], cell_width: int = 360) -> Image.Image:
    """A paper's figure: one row for each mapping, under its keys as column titles."""
    resized_rows = [
        {
            title: ImageOps.contain(Image.fromarray(pixels), (cell_width, 2 * cell_width))
            for title, pixels in row.items()
        }
        for row in rows
    ]
    heights = [max(cell.height for cell in row.values()) + _GAP for row in resized_rows]
    pitch, top = cell_width + _GAP, 2 * _LINE
    figure = Image.new("RGB", (pitch * len(resized_rows[0]) + _GAP, top + sum(heights)), "white")
    for column, title in enumerate(resized_rows[0]):
        ImageDraw.Draw(figure).text(
            ((column + 0.5) * pitch, _LINE), title, "black", _load_font(24), anchor="mm"
        )
    for row, height in zip(resized_rows, heights):
        for column, cell in enumerate(row.values()):
            figure.paste(cell, (_GAP + column * pitch + (cell_width - cell.width) // 2, top))
        top += height
    return figure


def draw_contact_sheet(
    groups: Sequence[tuple[str, Sequence[np.ndarray]]], title: str, columns: int = 2, tile: int = 200
) -> Image.Image:
    """Each group is a caption over a row of gray or RGB images."""
    font = _load_font(14)
    columns = min(columns, len(groups))
    group_width = max(len(images) for _, images in groups) * (tile + _GAP) + 3 * _GAP
    group_height = _LINE + tile + 2 * _GAP
    top = _LINE + 2 * _GAP
    sheet = Image.new(
        "RGB", (columns * group_width, top + -(-len(groups) // columns) * group_height), "#dde1e6"
    )
    draw = ImageDraw.Draw(sheet)
    draw.text((2 * _GAP, 2 * _GAP), title, "black", font)
    for index, (caption, images) in enumerate(groups):
        left, upper = index % columns * group_width + 2 * _GAP, top + index // columns * group_height
        caption = " ".join(caption.encode(errors="replace").decode().split())
        while draw.textlength(caption, font) > group_width - 3 * _GAP:
            caption = "…" + caption[2:]
        draw.text((left, upper + 3), caption, "#333333", font)
        for column, pixels in enumerate(images):
            height, width = pixels.shape[:2]
            size = [max(1, round(length * tile / max(height, width))) for length in (width, height)]
            image = Image.fromarray(pixels).resize((size[0], size[1]), Image.Resampling.BILINEAR)
            sheet.paste(image, (left + column * (tile + _GAP), upper + _LINE))
    return sheet
