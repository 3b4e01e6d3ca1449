"""Which of MMSeg's and mmcv's transforms suit pairs of an image and a two-class mask."""

from collections.abc import Sequence
from typing import Any

from mmsod.errors import InputError
from mmsod.utils.config_tree import list_dicts

_UNSUPPORTED = {
    name: reason
    for reason, names in {
        "would normalize twice. Set model.data_preprocessor's mean and std instead": "Normalize",
        "is done by PackPair. Remove it": "ImageToTensor ToTensor",
        "is for testing. Remove it, and use `mmsod test --tta`": "MultiScaleFlipAug TestTimeAug",
        "needs depth maps. Remove it": "LoadDepthAnnotation RandomDepthMix",
        "would give the mask another size than the image. Remove it": "SegRescale",
        "creates another edge target, for PIDHead. Use ContourTarget": "GenerateEdge",
        "needs two images a sample. Remove it": "ConcatCDInput LoadMultipleRSImageFromFile",
        "loads no image files. Use LoadPhoto": (
            "InferencerLoader LoadImageFromNDArray LoadSingleRSImageFromFile"
        ),
        "needs images from other samples. Put it in a MultiImageMixDataset's pipeline": "RandomMosaic",
    }.items()
    for name in names.split()
}


def adapt_mmseg_transforms(pipeline: Sequence[Any], training: bool) -> list[Any]:
    """The pipeline with `LoadMask` for `LoadAnnotations`, which would take 255 for padding."""
    for name in (transform.get("type") for transform in list_dicts(pipeline)) if training else ():
        if name in _UNSUPPORTED:
            raise InputError(f"{name} in the training pipeline {_UNSUPPORTED[name]}")
    return [
        dict(type="LoadMask") if _is_mmseg_mask_loader(transform) else transform for transform in pipeline
    ]


def _is_mmseg_mask_loader(transform: Any) -> bool:
    return isinstance(transform, dict) and transform.get("type") == "LoadAnnotations"
