"""The one dataset class: image and mask pairs from published layouts or any two directories."""

from collections.abc import Sequence
from typing import Any

from mmengine.dataset import BaseDataset
from mmengine.logging import print_log
from mmseg.registry import DATASETS

from mmsod.checkpoint import DATASET_META
from mmsod.data.layouts import DatasetSpec, find_dataset, get_dataset_name, to_spec_list
from mmsod.data.pairs import SPLIT_VERSION, Pair, describe_backgrounds, find_header_errors, split_pairs
from mmsod.datasets.mmseg_transforms import adapt_mmseg_transforms
from mmsod.errors import ConfigError, InputError, MissingDataError, format_error_list


@DATASETS.register_module()
class PairDataset(BaseDataset):
    """Each sample keeps the name of its dataset, so that one test run gives one row per benchmark.

    Args:
        sets: Names from `mmsod.data.layouts.LAYOUTS`, or dicts with `images` and `masks`, and
            optionally `list_file`, `graded`, `classes` and `name`.
        data_root: The directory that holds the published datasets.
        part: 'train' or 'val' to take one side of the `holdout` split, or None for all pairs.
        holdout: The fraction of each dataset that is its 'val' split.
        skip_missing: Skip datasets that are absent, as long as one is present.
        split_version: 1 for the split of releases up to 0.2, which separates copies of one image.
        kwargs: Those of MMEngine's `BaseDataset`, such as `pipeline` and `indices`.
    """

    METAINFO = DATASET_META

    def __init__(
        self,
        sets: DatasetSpec | Sequence[DatasetSpec],
        data_root: str = "data",
        part: str | None = None,
        holdout: float = 0.1,
        skip_missing: bool = False,
        split_version: int = SPLIT_VERSION,
        **kwargs: Any,
    ) -> None:
        self.sets, self.split_version = to_spec_list(sets), split_version
        self.part, self.holdout, self.skip_missing = part, holdout, skip_missing
        kwargs["pipeline"] = adapt_mmseg_transforms(
            kwargs.get("pipeline", []), training=not kwargs.get("test_mode")
        )
        super().__init__(data_root=data_root, **kwargs)

    def load_data_list(self) -> list[dict]:
        samples, missing = [], {}
        for spec in self.sets:
            try:
                pairs = self._load_pairs(spec)
            except MissingDataError as error:
                missing[get_dataset_name(spec)] = str(error)
                continue
            samples += [
                dict(
                    img_path=pair.image,
                    seg_map_path=pair.mask,
                    pair=pair,
                    pair_name=pair.name,
                    dataset_name=get_dataset_name(spec),
                    seg_fields=[],
                )
                for pair in pairs
            ]
        if missing and not (self.skip_missing and samples):
            raise MissingDataError("\n".join(missing.values()))
        if missing:
            print_log(f"Skipped, not found in {self.data_root}: {', '.join(missing)}", "current")
        return samples

    def _load_pairs(self, spec: DatasetSpec) -> list[Pair]:
        pairs, errors, absent = find_dataset(spec, self.data_root)
        if self.part and not errors:
            pairs = split_pairs(pairs, self.holdout, self.split_version)[self.part]
        if errors := errors + find_header_errors(pairs):
            raise InputError(
                f"{len(errors)} error(s) in the {get_dataset_name(spec)} dataset "
                f"(`mmsod check-data` lists all):\n{format_error_list(errors)}"
            )
        part = f" ({self.part} split)" if self.part else ""
        absent_note = f"; {absent} listed images are absent from this copy" if absent else ""
        print_log(
            f"{get_dataset_name(spec)}{part}: {len(pairs)} pairs{absent_note}{describe_backgrounds(pairs)}",
            "current",
        )
        return pairs

    def get_cat_ids(self, idx: int) -> list[int]:
        """For `ClassBalancedDataset`: the classes in the mask."""
        mask = self.get_data_info(idx)["pair"].read_mask()
        return sorted({int(mask.min()), int(mask.max())})

    def prepare_data(self, idx: int) -> Any:
        results = self.get_data_info(idx)
        path = results["img_path"]
        for transform in self.pipeline.transforms:
            try:
                results = transform(results)
            except Exception as error:
                # MMSeg's transforms raise arbitrary types for invalid settings. Any other error is a bug.
                if isinstance(error, InputError) or not type(transform).__module__.startswith(
                    ("mmseg.", "mmcv.")
                ):
                    error.add_note(f"while applying {type(transform).__name__} to {path}")
                    raise
                raise ConfigError(
                    f"the pipeline's {type(transform).__name__} failed on {path}: {error!r}. "
                    "Check its settings and its position in the pipeline"
                ) from error
            if results is None:
                return None
        return results
