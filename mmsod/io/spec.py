"""What a deployed network needs around it. An export stores this in its metadata."""

import dataclasses
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mmsod.errors import InputError, ModelFileError
from mmsod.io.images import read_image, resize_image
from mmsod.paths import SAMPLE_IMAGE

if TYPE_CHECKING:
    import onnx

FORMAT_VERSION = 1
METADATA_KEY = "mmsod"
INPUT, OUTPUTS = "photos", ("map", "logits")


@dataclass(frozen=True)
class ModelSpec:
    width: int
    height: int
    resample: str
    threshold: float
    parameters: int
    gmacs: float
    task: str = "saliency"
    int8: bool = False
    gain: float = 1.0
    format_version: int = FORMAT_VERSION

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str, source: Path) -> "ModelSpec":
        try:
            fields = json.loads(text)
            version = fields["format_version"]
            unknown_names = sorted(fields.keys() - {field.name for field in dataclasses.fields(cls)})
            if version <= FORMAT_VERSION and not unknown_names:
                return cls(**fields)
        except (ValueError, KeyError, TypeError) as error:
            raise ModelFileError(f"{source}: its {METADATA_KEY!r} metadata is malformed: {error}") from None
        if version > FORMAT_VERSION:
            raise ModelFileError(f"{source}: export format {version} needs a newer mmsod")
        raise ModelFileError(
            f"{source}: its field {unknown_names[0]!r} is unknown, so it needs a newer mmsod"
        )

    @classmethod
    def from_export(cls, export: bytes, path: Path) -> "ModelSpec":
        import onnx
        from google.protobuf.message import DecodeError

        try:
            metadata = {entry.key: entry.value for entry in onnx.load_from_string(export).metadata_props}
        except DecodeError:
            raise ModelFileError(f"{path}: not an ONNX file, or a damaged one") from None
        if METADATA_KEY not in metadata:
            raise ModelFileError(
                f"{path}: not written by `mmsod export`. `mmsod convert` wraps other projects' files"
            )
        return cls.from_json(metadata[METADATA_KEY], path)

    def serialize_export(self, model: "onnx.ModelProto") -> bytes:
        """Store this spec in the model's metadata, and its size in the outputs' shapes."""
        import onnx

        onnx.helper.set_model_props(model, {METADATA_KEY: self.to_json()})
        for output in model.graph.output:
            for dimension, length in zip(output.type.tensor_type.shape.dim[1:], (self.height, self.width)):
                dimension.dim_value = length
        return model.SerializeToString()

    def resize_input(self, image: np.ndarray) -> np.ndarray:
        return resize_image(image, (self.width, self.height), self.resample)

    def create_sample_batch(self) -> np.ndarray:
        """A real image, for checking that two ways of running the network agree."""
        return self.resize_input(read_sample_image())[None].copy()


def check_input_size(size: tuple[int, int] | None) -> None:
    is_pair = isinstance(size, tuple | list) and len(size) == 2
    if size is not None and not (
        is_pair and all(type(length) is int and 32 <= length <= 4096 for length in size)
    ):
        raise InputError(f"the input size must be a width and a height from 32 to 4096, got {size}")


def is_export_file(path: Path) -> bool:
    with suppress(InputError):
        return bool(ModelSpec.from_export(path.read_bytes(), path))
    return False


def read_sample_image() -> np.ndarray:
    return read_image(SAMPLE_IMAGE)
