"""One record for each model that is shipped inside the package."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mmsod.tasks import PORTRAIT, SALIENCY, SHADOW, Task


@dataclass(frozen=True)
class BundledModel:
    """
    Attributes:
        name: The value that `model` takes.
        task: What the model segments.
        purpose: When to select it.
        config: The name of the shipped config of its last training stage.
        license_terms: The terms of its pretrained weights and its training data.
        test_data: The images that it was scored on.
        scores: Its scores on them, as `benchmarks/bundled_models.py` prints them.
    """

    name: str
    task: Task
    purpose: str
    config: str
    license_terms: str
    test_data: str
    scores: Mapping[str, float]

    @property
    def path(self) -> Path:
        return Path(__file__).with_name("weights") / f"{self.name}.safetensors"


_RECORDS = (
    BundledModel(
        name="saliency",
        task=SALIENCY,
        purpose="The best cut-out",
        config="saliency",
        license_terms="DINOv2 is under Apache-2.0. DUTS is a research dataset",
        test_data="ECSSD",
        scores=dict(maxF=0.963, MAE=0.022),
    ),
    BundledModel(
        name="saliency-fast",
        task=SALIENCY,
        purpose="Video and large batches",
        config="saliency-fast",
        license_terms="ImageNet and DUTS are research datasets",
        test_data="ECSSD",
        scores=dict(maxF=0.943, MAE=0.032),
    ),
    BundledModel(
        name="shadow",
        task=SHADOW,
        purpose="Shadows",
        config="shadow",
        license_terms="DINOv2 is under Apache-2.0. SRD, UCF and UIUC are research datasets",
        test_data="SRD",
        scores=dict(BER=1.93),
    ),
    BundledModel(
        name="portrait",
        task=PORTRAIT,
        purpose="The people who are an image's subject",
        config="portrait",
        license_terms="ImageNet, DUTS, EG1800 and CCP are research datasets",
        test_data="EG1800",
        scores=dict(IoU=0.970),
    ),
)
BUNDLED_MODELS = {record.name: record for record in _RECORDS}
DEFAULT_MODEL = "saliency"
