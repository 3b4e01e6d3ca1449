from mmsod.models.segmentors.binary import BinarySegmentor
from mmsod.models.segmentors.cpd import CPD
from mmsod.models.segmentors.tta import BinaryTTAModel

__all__ = ["CPD", "BinarySegmentor", "BinaryTTAModel"]
