"""The file formats of torch before 1.6."""

import collections
import io
import os
import pickle
import struct
import tarfile

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._pytree import tree_flatten

from mmsod.checkpoint import read_checkpoint
from mmsod.errors import InputError
from mmsod.models.pretrained import load_pretrained
from mmsod.utils.legacy_format import LegacyFormatError, load_legacy_file
from tests.model_helpers import build_segmentor

BASE = torch.arange(24.0).reshape(4, 6)
WEIGHTS = collections.OrderedDict(weight=BASE, view=BASE[1:, ::2].T, count=torch.tensor(7))


def serialize_stream(content):
    stream = io.BytesIO()
    torch.save(content, stream, _use_new_zipfile_serialization=False)
    return stream.getvalue()


def serialize_tar(weights):
    """The layout that torch 0.1 wrote, for float32 tensors."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return str(id(value)) if isinstance(value, torch.Tensor) else None

    storages, tensors, content = (io.BytesIO() for _ in range(3))
    for table in (storages, tensors):
        pickle.dump(len(weights), table, 2)
    for index, tensor in enumerate(weights.values()):
        pickle.dump((index, "cpu", torch.FloatStorage), storages, 2)
        storages.write(struct.pack("<q", tensor.numel()) + tensor.numpy().tobytes())
        pickle.dump((id(tensor), index, torch.FloatTensor), tensors, 2)
        tensors.write(
            struct.pack(f"<{2 * tensor.ndim + 2}q", tensor.ndim, *tensor.shape, *tensor.stride(), 0)
        )
    pickle.dump([], storages, 2)
    Pickler(content, 2).dump(weights)
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:", format=tarfile.PAX_FORMAT) as archive:
        for name, member in dict(pickle=content, tensors=tensors, storages=storages).items():
            info = tarfile.TarInfo(name)
            info.size = member.tell()
            archive.addfile(info, io.BytesIO(member.getvalue()))
    return stream.getvalue()


@pytest.fixture(scope="module")
def load_bytes(tmp_path_factory):
    path = tmp_path_factory.mktemp("legacy") / "weights.pth"

    def load(data):
        path.write_bytes(data)
        return load_legacy_file(path)

    return load


def test_stream_format_keeps_values_views_and_dtypes(load_bytes):
    tensors = dict(
        WEIGHTS, empty=torch.zeros(0, 3), parameter=torch.nn.Parameter(BASE.half()), flags=BASE > 5
    )
    loaded = load_bytes(serialize_stream(dict(state_dict=tensors, meta=dict(epoch=3, score=np.float64(0.5)))))
    torch.testing.assert_close(loaded["state_dict"], tensors, atol=0, rtol=0)
    assert loaded["meta"] == dict(epoch=3, score=None)


@pytest.mark.parametrize("serialize", [serialize_stream, serialize_tar])
def test_old_file_loads_as_pretrained_backbone(serialize, tmp_path):
    backbone = build_segmentor("BinarySegmentor").backbone
    weights = {key: torch.rand(value.shape) for key, value in backbone.state_dict().items() if value.ndim}
    (tmp_path / "resnet.pth").write_bytes(serialize(collections.OrderedDict(weights)))
    load_pretrained(backbone, str(tmp_path / "resnet.pth"))
    torch.testing.assert_close({key: backbone.state_dict()[key] for key in weights}, weights, atol=0, rtol=0)


def test_every_truncation_is_rejected(load_bytes):
    data = serialize_stream(WEIGHTS)
    for length in range(len(data)):
        with pytest.raises(LegacyFormatError):
            load_bytes(data[:length])


@pytest.mark.parametrize("serialize", [serialize_stream, serialize_tar])
def test_code_in_the_file_is_rejected_and_not_run(serialize, tmp_path):
    class Payload(collections.OrderedDict):
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "marker"),)

    (tmp_path / "weights.pth").write_bytes(serialize(Payload()))
    with pytest.raises(InputError, match="more than weights .*mkdir"):
        read_checkpoint(tmp_path / "weights.pth")
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    ("offset", "shape", "strides"),
    [
        (1, (4, 6), (6, 1)),
        (0, (4, 7), (6, 1)),
        (0, (4, 6), (7, 1)),
        (-1, (2,), (1,)),
        (5, (2,), (-1,)),
        (0, (2, 2), (1,)),
        (0, (2**40,), (0,)),
        (0, (3, 2), (2**63 - 1, 2)),
        (0, (2.0,), (1,)),
    ],
)
def test_tensor_outside_its_storage_is_rejected(offset, shape, strides, load_bytes):
    class CraftedTensor:
        def __reduce__(self):
            return torch._utils._rebuild_tensor_v2, (BASE._typed_storage(), offset, shape, strides, False, {})

    with pytest.raises(LegacyFormatError, match="exceeds its storage|non-negative integer|strides"):
        load_bytes(serialize_stream(dict(weight=CraftedTensor())))


@pytest.mark.parametrize(
    "payload",
    [
        b"})" + b"2\x86" * 80 + b"Ns.",  # a dict key whose hash takes 2**80 steps
        b"])" + b"\x85" * 200_000 + b"a.",  # deep nesting
        b"]2a.",  # a list that contains itself
        b"\x96" + struct.pack("<Q", 2**40),  # a terabyte bytearray
    ],
    ids=["hash", "depth", "cycle", "allocation"],
)
def test_resource_exhaustion_is_rejected(payload, load_bytes):
    header = serialize_stream(None).partition(b"\x80\x02N.")[0]
    with pytest.raises(LegacyFormatError):
        load_bytes(header + payload + pickle.dumps([], 2))


@settings(max_examples=600)
@given(
    st.booleans(),
    st.lists(st.tuples(st.integers(0, 3300), st.integers(0, 2), st.binary(max_size=3)), max_size=4),
)
def test_mutated_file_is_rejected_or_gives_readable_plain_data(load_bytes, is_tar, mutations):
    data = bytearray(serialize_tar(dict(weight=BASE)) if is_tar else serialize_stream(WEIGHTS))
    for index, length, replacement in mutations:
        start = index % len(data)
        data[start : start + (len(replacement) if is_tar else length)] = replacement
    try:
        content = load_bytes(data)
    except LegacyFormatError:
        return
    for leaf in tree_flatten(content)[0]:
        assert isinstance(leaf, torch.Tensor | str | bytes | int | float | None)
        if isinstance(leaf, torch.Tensor):
            assert leaf.untyped_storage().nbytes() < len(data) and leaf.clone().shape == leaf.shape
