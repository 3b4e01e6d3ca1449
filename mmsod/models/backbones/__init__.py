from mmsod.models.backbones.bifurcated import BifurcatedBackbone
from mmsod.models.backbones.resnet import ResNetWithStem
from mmsod.models.backbones.timm_features import TimmFeatures
from mmsod.models.backbones.vgg import VGG16

__all__ = ["VGG16", "BifurcatedBackbone", "ResNetWithStem", "TimmFeatures"]
