import torch
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample

from mmsod.config import load_config
from mmsod.deploy.loading import build_model
from mmsod.io.masks import compute_contour

PREPROCESSOR = dict(type="BatchPreprocessor", mean=[120.0] * 3, std=[58.0] * 3, bgr_to_rgb=True)
NARROW_RESNET = dict(type="ResNet", depth=18, stem_channels=8, base_channels=8)


def build_segmentor(type_name="CPD", backbone=NARROW_RESNET, head="CPDHead", **options):
    head = dict(type=head) if isinstance(head, str) else head
    torch.manual_seed(0)
    return build_model(
        dict(type=type_name, backbone=backbone, decode_head=head, data_preprocessor=PREPROCESSOR, **options)
    )


def build_untrained(name):
    """A shipped config, and its model with no weights downloaded."""
    config = load_config(name, {"model.pretrained": None})
    torch.manual_seed(0)
    model = build_model(config.model)
    model.init_weights()
    return config, model


def create_samples(masks):
    """Data samples with contour targets, for a batch x height x width tensor of 0 and 1."""
    return [
        SegDataSample(
            gt_sem_seg=PixelData(data=mask[None]),
            gt_edge_map=PixelData(data=torch.from_numpy(compute_contour(mask.byte().numpy()))[None]),
        )
        for mask in masks
    ]


def create_random_batch(height=64, width=64, count=2):
    masks = torch.zeros(count, height, width)
    masks[:, height // 4 : height // 2, width // 3 :] = 1
    return torch.randn(count, 3, height, width, generator=torch.Generator().manual_seed(0)), create_samples(
        masks
    )


def list_unreached_parameters(model):
    """The trainable parameters that a training step does not reach."""
    model.train()
    sum(model.loss(*create_random_batch()).values()).backward()
    return [name for name, value in model.named_parameters() if value.requires_grad and value.grad is None]
