import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from mmsod.cli.options import add_overwrite_option, check_not_an_input, check_replaceable, parse_model
from mmsod.errors import InputError
from mmsod.io.files import atomic_path, get_suffix
from mmsod.io.image_grid import draw_labeled_grid
from mmsod.io.images import IMAGE_SUFFIXES, read_image
from mmsod.io.outputs import quantize_map, write_png
from mmsod.io.provenance import OverwriteGuard, compute_content_digest, is_unedited_output

_MAX_FIGURE_ROWS = 40
_TITLES = {"initial": "initial map", "gate": "holistic attention"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=parse_model)
    parser.add_argument("images", nargs="+", type=Path, metavar="IMAGE")
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        required=True,
        help="a .png or .pdf file for one figure, or a directory for each map at its image's size",
    )
    parser.add_argument("--heat-map", action="store_true", help="draw each map in color over its image")
    add_overwrite_option(parser)


def run(args: argparse.Namespace) -> None:
    is_figure = get_suffix(args.out) in {".pdf", *IMAGE_SUFFIXES}
    if is_figure:
        _check_figure_arguments(args)
    else:
        _check_distinct_names(args.images)
    from mmsod.deploy.inspection import MapInspector, draw_heat_map

    inspector = MapInspector(args.checkpoint)

    def draw_maps(path: Path) -> dict[str, np.ndarray]:
        image = read_image(path)
        maps = {
            name: draw_heat_map(image, values) if args.heat_map else quantize_map(values)
            for name, values in inspector(image).items()
        }
        return (
            {"image": image, **{_TITLES.get(name, name): maps[name] for name in maps}} if is_figure else maps
        )

    if is_figure:
        _write_figure(draw_labeled_grid(map(draw_maps, args.images)), args.out)
    else:
        guard = OverwriteGuard(args.images, args.overwrite)
        for path in args.images:
            source_digest = compute_content_digest(path)
            for name, pixels in draw_maps(path).items():
                guard.check(path, source_digest, target := args.out / path.stem / f"{name}.png")
                write_png(target, pixels, source_digest)
    print(f"Wrote {args.out}")


def _check_figure_arguments(args: argparse.Namespace) -> None:
    if get_suffix(args.out) not in (".png", ".pdf"):
        raise InputError(f"{args.out}: --out is a .png or .pdf file, or a directory")
    if len(args.images) > _MAX_FIGURE_ROWS:
        raise InputError(f"a figure holds at most {_MAX_FIGURE_ROWS} images. Name a directory as --out")
    check_not_an_input(args.out, *args.images)
    check_replaceable(args.out, is_unedited_output, args.overwrite)


def _check_distinct_names(paths: list[Path]) -> None:
    if len({path.stem.casefold() for path in paths}) < len(paths):
        raise InputError("two images have the same name, so their maps would share a directory")


def _write_figure(figure: Image.Image, path: Path) -> None:
    if get_suffix(path) == ".png":
        return write_png(path, np.asarray(figure))
    with atomic_path(path) as temp_path:
        figure.save(temp_path, resolution=300, quality=95, subsampling=0, title="Intermediate maps")
