from mmsod.datasets.transforms.degradation import RandomDegradation
from mmsod.datasets.transforms.geometry import (
    BackgroundCrop,
    FlipPair,
    RandomZoom,
    ResizePair,
    ResizePhoto,
    SubjectCrop,
)
from mmsod.datasets.transforms.loading import IgnoreUnlabeledForeground, LoadMask, LoadPhoto
from mmsod.datasets.transforms.paste import PasteIntoScene
from mmsod.datasets.transforms.plain_background import PlainBackground
from mmsod.datasets.transforms.targets import ContourTarget, PackPair

__all__ = [
    "BackgroundCrop",
    "ContourTarget",
    "FlipPair",
    "IgnoreUnlabeledForeground",
    "LoadMask",
    "LoadPhoto",
    "PackPair",
    "PasteIntoScene",
    "PlainBackground",
    "RandomDegradation",
    "RandomZoom",
    "ResizePair",
    "ResizePhoto",
    "SubjectCrop",
]
