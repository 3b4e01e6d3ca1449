"""Where the published datasets keep their files, so that they work as unpacked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmsod.data.pairs import Pairing, pair_directories
from mmsod.errors import InputError, MissingDataError
from mmsod.paths import resolve_list_file


@dataclass(frozen=True)
class Layout:
    """`images`, `masks` and `list_file` lie in one of the `dataset_roots`, below the data root."""

    dataset_roots: tuple[str, ...]
    images: str
    masks: str
    suffixes: tuple[str, str] = (".jpg", ".png")
    list_file: str | None = None
    incomplete: bool = False
    excluded_prefix: str | None = None

    def describe(self, root: Path) -> str:
        parts = [f"{self.images}/*{self.suffixes[0]}", f"{self.masks}/*{self.suffixes[1]}", self.list_file]
        return "\n".join(f"  {root / self.dataset_roots[0] / part}" for part in parts if part)


def _create_duts_layout(part: str) -> Layout:
    name = f"DUTS-{part}"
    return Layout((f"DUTS/{name}", name), f"{name}-Image", f"{name}-Mask")


def _create_sbu_layout(directory: str) -> Layout:
    return Layout((f"SBU/SBU-shadow/{directory}", f"SBU-shadow/{directory}"), "ShadowImages", "ShadowMasks")


def _create_istd_layout(part: str) -> Layout:
    dataset_roots = (f"ISTD/ISTD_Dataset/{part}", f"ISTD_Dataset/{part}", f"ISTD/{part}")
    return Layout(dataset_roots, f"{part}_A", f"{part}_B", (".png", ".png"))


def _create_hku_is_layout(list_file: str | None) -> Layout:
    return Layout(("HKU-IS", "HKU-IS/HKU-IS"), "imgs", "gt", (".png", ".png"), list_file)


def _create_eg1800_layouts(part: str) -> list[Layout]:
    """The original and PortraitNet's repack. Many of the listed images have left the web."""
    return [
        Layout(("EG1800",), "images_data_crop", "images_mask", (".jpg", ".mat"), f"{part}list.mat", True),
        Layout(("EG1800",), "Images", "Labels", (".png", ".png"), f"eg1800_{part}.txt", True),
    ]


def _create_camouflage_layout(name: str) -> Layout:
    """As SINet-V2 packs the test datasets."""
    return Layout((f"TestDataset/{name}", f"COD-TestDataset/{name}", name), "Imgs", "GT")


def _create_cod10k_layout(split: str) -> Layout:
    """Its own archive. Papers leave out the images with no camouflaged object."""
    return Layout((f"COD10K-v3/{split}",), "Image", "GT_Object", excluded_prefix="COD10K-NonCAM-")


LAYOUTS: dict[str, list[Layout]] = {
    "DUTS-TR": [_create_duts_layout("TR")],
    "DUTS-TE": [_create_duts_layout("TE")],
    "ECSSD": [Layout(("ECSSD",), "images", "ground_truth_mask")],
    "HKU-IS": [_create_hku_is_layout(None)],
    "HKU-IS-test": [_create_hku_is_layout("testImgSet.mat")],
    "PASCAL-S": [Layout(("PASCAL-S",), "datasets/imgs/pascal", "datasets/masks/pascal")],
    "DUT-OMRON": [Layout(("DUT-OMRON",), "DUT-OMRON-image", "pixelwiseGT-new-PNG")],
    "SOD": [Layout(("SOD",), "images", "GroundTruth")],
    "COD-train": [Layout(("TrainDataset", "COD-TrainDataset"), "Imgs", "GT")],
    "COD10K-train": [_create_cod10k_layout("Train")],
    "CAMO": [_create_camouflage_layout("CAMO")],
    "COD10K": [_create_camouflage_layout("COD10K"), _create_cod10k_layout("Test")],
    "NC4K": [_create_camouflage_layout("NC4K")],
    **{
        f"DIS-{split}": [Layout((f"DIS5K/DIS-{split}", f"DIS-{split}"), "im", "gt")]
        for split in ("TR", "VD", "TE1", "TE2", "TE3", "TE4")
    },
    "SBU-train": [_create_sbu_layout("SBUTrain4KRecoveredSmall")],
    "SBU": [_create_sbu_layout("SBU-Test")],
    "ISTD-train": [_create_istd_layout("train")],
    "ISTD": [_create_istd_layout("test")],
    "UCF": [Layout(("UCF",), "InputImages", "GroundTruth")],
    "EG1800-train": _create_eg1800_layouts("train"),
    "EG1800": _create_eg1800_layouts("test"),
}

# A published dataset's name, or the user's `images` and `masks` with optional `list_file`, `graded`,
# `classes` and `name`.
DatasetSpec = str | Mapping
_SPEC_KEYS = ("images", "masks", "list_file", "graded", "classes", "name")


def to_spec_list(sets: DatasetSpec | Sequence[DatasetSpec]) -> list[DatasetSpec]:
    return [sets] if isinstance(sets, str | Mapping) else list(sets)


def get_dataset_name(spec: DatasetSpec) -> str:
    return spec if isinstance(spec, str) else spec.get("name", "custom")


def _iterate_dataset_roots(root: Path, layout: Layout) -> Iterator[Path]:
    """Archives and unpacking tools add a directory of any name, around the dataset or inside its root."""
    yield from (root / dataset_root for dataset_root in layout.dataset_roots)
    for dataset_root in layout.dataset_roots:
        parts = dataset_root.split("/")
        for index in range(len(parts) + 1):
            pattern = "/".join([*parts[:index], "*", *parts[index:]])
            found = [path for path in sorted(root.glob(pattern)) if "__MACOSX" not in path.parts]
            found = [
                path for path in found if (path / layout.images).is_dir() and (path / layout.masks).is_dir()
            ]
            if len(found) > 1:
                raise InputError(
                    f"{' and '.join(map(str, found))} hold the same dataset. Choose one with `data_root`"
                )
            yield from found


def _check_spec_keys(spec: Mapping) -> None:
    if unknown_keys := spec.keys() - set(_SPEC_KEYS):
        raise InputError(f"an entry of `sets` takes {', '.join(_SPEC_KEYS)}, not {min(unknown_keys)!r}")
    if missing_keys := {"images", "masks"} - spec.keys():
        raise InputError(f"an entry of `sets` needs the key {min(missing_keys)!r}")


def find_dataset(spec: DatasetSpec, data_root: str | Path) -> Pairing:
    if not isinstance(spec, str):
        _check_spec_keys(spec)
        list_file = resolve_list_file(spec["list_file"]) if spec.get("list_file") else None
        return pair_directories(
            Path(spec["images"]),
            Path(spec["masks"]),
            list_file,
            spec.get("graded", False),
            classes=spec.get("classes") or (),
        )
    if spec not in LAYOUTS:
        raise InputError(f"unknown dataset {spec!r}. Choose from {', '.join(LAYOUTS)}")
    root = Path(data_root)
    for layout in LAYOUTS[spec]:
        for dataset_root in _iterate_dataset_roots(root, layout):
            if (dataset_root / layout.images).is_dir() and (dataset_root / layout.masks).is_dir():
                list_file = dataset_root / layout.list_file if layout.list_file else None
                # Benchmarks are thresholded at 128 whatever their masks hold, as the papers do.
                return pair_directories(
                    dataset_root / layout.images,
                    dataset_root / layout.masks,
                    list_file,
                    graded=True,
                    published_suffixes=layout.suffixes,
                    incomplete=layout.incomplete,
                    excluded_prefix=layout.excluded_prefix,
                )
    expected = "\nor\n".join(layout.describe(root) for layout in LAYOUTS[spec])
    raise MissingDataError(
        f"{spec} is missing. Unpack it, or set `data_root`, so that these exist:\n{expected}"
    )
