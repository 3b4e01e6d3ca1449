"""An `EncoderDecoder` for one-channel maps."""

from collections.abc import Sequence
from typing import Any

from mmengine import ConfigDict
from mmengine.model import ModuleList
from mmseg.models import EncoderDecoder
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from mmseg.utils import SampleList, add_prefix
from torch import Tensor, nn

from mmsod.errors import InputError
from mmsod.models.backbones.cuts import drop_output_norms
from mmsod.models.backbones.probe import check_input_channels, create_probe_image, dry_run
from mmsod.models.decode_heads.binary_head import BinaryHead
from mmsod.models.decode_heads.supervision import Maps
from mmsod.models.ops import size_of
from mmsod.models.preprocessor import BatchPreprocessor
from mmsod.models.pretrained import load_pretrained
from mmsod.models.segmentors.heads import (
    build_head,
    compute_head_logits,
    compute_head_losses,
    compute_head_maps,
    list_unused_levels,
)


@MODELS.register_module()
class BinarySegmentor(EncoderDecoder):
    """Works out its heads' channels, gives MMSeg's heads one-channel defaults, and loads weights strictly.

    Args:
        backbone: Any backbone that gives a sequence of levels.
        decode_head: One of mmsod's heads, or of MMSeg's that give one map. It needs no `in_channels`.
        neck: Between the two, such as `Feature2Pyramid` for a plain ViT.
        auxiliary_head: One or several more heads, for training only.
        train_cfg: Unused, as in MMSeg.
        data_preprocessor: Usually `BatchPreprocessor`.
        init_cfg: As in MMSeg.
        pretrained: The backbone's starting weights, as `load_pretrained` takes them. The backbone's own
            `pretrained` or `init_cfg=dict(type='Pretrained')` count too.
        test_cfg: Its `output` names the map to predict, such as 'attention' for CPD-A. Its `mode` is 'whole',
            or 'slide' with a `crop_size` and a `stride`. A `gain` multiplies the final logits, which
            sharpens the map and leaves the mask as it is.
    """

    def __init__(
        self,
        backbone: dict,
        decode_head: dict,
        neck: dict | None = None,
        auxiliary_head: dict | None = None,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
        data_preprocessor: dict | None = None,
        pretrained: str | bool | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        backbone, backbone_weights = _separate_weights(backbone)
        self.pretrained = pretrained or backbone_weights
        test_cfg = ConfigDict({"mode": "whole", "output": "final", **(test_cfg or {})})
        super().__init__(
            backbone,
            decode_head,
            neck,
            auxiliary_head,
            train_cfg,
            test_cfg,
            data_preprocessor,
            None,
            init_cfg,
        )
        self._drop_unread_outputs()
        self._copy_backbone_statistics()

    def _init_decode_head(self, decode_head: dict) -> None:
        check_input_channels(self.backbone)
        with dry_run(self):
            levels = self._probe_levels()
        # A ViT can give each level together with its class token.
        self.level_channels = [
            (level if isinstance(level, Tensor) else level[0]).shape[1] for level in levels
        ]
        self.decode_head = build_head(decode_head, self.level_channels)
        # The head's own setting holds up to the input size; the papers go on to the image's without.
        self.align_corners, self.num_classes, self.out_channels = False, 2, 1

    def _probe_levels(self) -> Sequence[Tensor]:
        return self.extract_feat(create_probe_image())

    def _init_auxiliary_head(self, auxiliary_head: dict | list[dict] | None) -> None:
        if auxiliary_head:
            configs = auxiliary_head if isinstance(auxiliary_head, list) else [auxiliary_head]
            self.auxiliary_head = ModuleList(
                build_head(config, self.level_channels, auxiliary=True) for config in configs
            )

    @property
    def upstream_backbone(self) -> nn.Module:
        return self.backbone

    def _get_final_heads(self) -> list[BaseDecodeHead]:
        return [self.decode_head, *getattr(self, "auxiliary_head", ())]

    def _drop_unread_outputs(self) -> None:
        if not self.with_neck:
            drop_output_norms(
                self.backbone, list_unused_levels(self._get_final_heads(), len(self.level_channels))
            )

    def _copy_backbone_statistics(self) -> None:
        statistics = getattr(self.upstream_backbone, "input_statistics", None)
        if statistics and isinstance(self.data_preprocessor, BatchPreprocessor):
            self.data_preprocessor.copy_statistics(*statistics)

    def init_weights(self) -> None:
        super().init_weights()
        if self.pretrained:
            self._load_backbone_weights(self.pretrained)

    def _load_backbone_weights(self, source: str | bool) -> None:
        load_pretrained(self.upstream_backbone, source)

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any, **kwargs: Any) -> None:
        """`init_model` only warns of another network's weights, and would return a random model."""
        names = [prefix + name for name, _ in self.named_parameters()]
        if 2 * sum(name in state_dict for name in names) < len(names) and not self.init_cfg:
            raise InputError(
                "these weights are another network's. Use the config that they were trained with"
            )
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    @property
    def logit_gain(self) -> float:
        """The factor by which the predicted logits exceed the trained ones."""
        is_final = isinstance(self.decode_head, BinaryHead) and self.test_cfg["output"] == "final"
        return self.test_cfg.get("gain", 1.0) * (self.decode_head.test_time_gain if is_final else 1.0)

    def compute_logits(self, inputs: Tensor) -> Tensor:
        """The prediction's logits at input size, computing nothing that they do not need."""
        logits = compute_head_logits(
            self.decode_head, self.extract_feat(inputs), size_of(inputs), self.test_cfg["output"]
        )
        return logits * self.test_cfg["gain"] if "gain" in self.test_cfg else logits

    def compute_intermediate_maps(self, inputs: Tensor) -> Maps:
        """Every map that the network makes on its way, as probabilities at their own sizes."""
        maps = compute_head_maps(self.decode_head, self.extract_feat(inputs))
        return {name: logits.float().sigmoid() for name, logits in maps.items()}

    def encode_decode(self, inputs: Tensor, batch_img_metas: list[dict]) -> Tensor:
        return self.compute_logits(inputs)

    def inference(self, inputs: Tensor, batch_img_metas: list[dict]) -> Tensor:
        # MMSeg's warns at each batch whose images had different sizes, which is the rule here.
        if self.test_cfg["mode"] == "whole":
            return self.compute_logits(inputs)
        return super().inference(inputs, batch_img_metas)

    def postprocess_result(self, seg_logits: Tensor, data_samples: SampleList | None = None) -> SampleList:
        """A contour stays at the input size, where the ITSD paper scores it."""
        if data_samples and self.test_cfg["output"].startswith("contour"):
            for sample in data_samples:
                sample.set_metainfo(dict(ori_shape=sample.img_shape))
        return super().postprocess_result(seg_logits, data_samples)

    def loss(self, inputs: Tensor, data_samples: SampleList) -> Maps:
        return self._compute_decoder_losses(self.extract_feat(inputs), data_samples)

    def _compute_decoder_losses(self, levels: Sequence[Tensor], samples: SampleList) -> Maps:
        auxiliary = {f"aux_{index}": head for index, head in enumerate(getattr(self, "auxiliary_head", ()))}
        losses = {}
        for prefix, head in {"decode": self.decode_head, **auxiliary}.items():
            losses.update(
                add_prefix(compute_head_losses(head, compute_head_maps(head, levels), samples), prefix)
            )
        return losses


def _separate_weights(backbone: dict) -> tuple[dict, str | bool | None]:
    """The backbone's config with no weights of its own to load leniently, and where those were."""
    backbone = dict(backbone)
    source = backbone.pop("pretrained", backbone["type"] == "TIMMBackbone")
    if backbone["type"] == "TIMMBackbone":
        backbone["type"] = "TimmFeatures"
        backbone.pop("features_only", None)
    source = backbone.pop("checkpoint_path", None) or source
    if isinstance(backbone.get("init_cfg"), dict) and backbone["init_cfg"].get("type") == "Pretrained":
        source = backbone.pop("init_cfg")["checkpoint"]
    return backbone, source
