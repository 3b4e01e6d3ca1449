"""Reading the two file formats of torch before 1.6, without running any code from the file.

The pickles are read into inert records. Tensors are created only from records that have been validated
against their storages.
"""

import io
import math
import pickle
import pickletools
import struct
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import torch

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_TAR_MEMBERS = ("storages", "tensors", "pickle")
_DTYPES = dict(
    Double=torch.float64,
    Float=torch.float32,
    Half=torch.float16,
    BFloat16=torch.bfloat16,
    Long=torch.int64,
    Int=torch.int32,
    Short=torch.int16,
    Char=torch.int8,
    Byte=torch.uint8,
    Bool=torch.bool,
)
# A broadcast tensor has more elements than its storage, and copying it allocates them all.
_MAX_BROADCAST_ELEMENTS = 2**20
_MAX_DIMENSIONS = 16
_SCALAR_TYPES = (str, bytes, int, float, type(None))


class LegacyFormatError(pickle.UnpicklingError):
    """A file that is truncated or inconsistent, or that holds more than tensors and plain data."""


@dataclass(frozen=True, slots=True, eq=False)
class _StorageRecord:
    key: str | int
    dtype: torch.dtype
    size: int
    # The offset and size of the part that a tensor may use.
    view: tuple[int, int]


@dataclass(frozen=True, slots=True, eq=False)
class _TensorRecord:
    storage: _StorageRecord
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _create_tensor_record(storage: Any, offset: Any, shape: Any, strides: Any, *unused: Any) -> _TensorRecord:
    return _TensorRecord(storage, offset, shape, strides)


def _check_keys(keys: Any) -> None:
    """Hashing a nested tuple can take exponential time, or overflow the C stack."""
    if not all(isinstance(key, _SCALAR_TYPES) for key in keys):
        raise LegacyFormatError("a dict key is not a string or a number")


def _create_dict(items: Any = ()) -> dict:
    _check_keys(key for key, _ in items)
    return dict(items)


_GLOBALS: dict[str, Any] = {
    "collections.OrderedDict": _create_dict,
    "torch._utils._rebuild_tensor": _create_tensor_record,
    "torch._utils._rebuild_tensor_v2": _create_tensor_record,
    "torch._utils._rebuild_parameter": lambda tensor, *unused: tensor,
    "torch.nn.parameter.Parameter": lambda tensor, *unused: tensor,
    **{
        f"{module}.{name}{suffix}": dtype
        for module in ("torch", "torch.cuda")
        for name, dtype in _DTYPES.items()
        for suffix in ("Storage", "Tensor")
    },
    # Training scripts stored NumPy scores and palettes beside the weights. They are read as None.
    **dict.fromkeys(("numpy.dtype", "numpy.ndarray", "_codecs.encode"), lambda *unused: None),
    **{
        f"numpy.{core}.multiarray.{name}": lambda *unused: None
        for core in ("core", "_core")
        for name in ("scalar", "_reconstruct")
    },
}
_OBJECT_OPCODES = ("INST", "OBJ", "NEWOBJ", "EXT1", "EXT2", "EXT4", "DICT")
_ALLOWED_OPCODES = {
    ord(opcode.code)
    for opcode in pickletools.opcodes
    if opcode.proto <= 2 and opcode.name not in _OBJECT_OPCODES
}


class _RecordUnpickler(pickle._Unpickler):
    """Python's implementation, since the C one has no way to restrict opcodes."""

    stack: list

    def __init__(self, file: BinaryIO, resolve_id: Callable[[Any], Any] = lambda saved_id: None) -> None:
        super().__init__(file, encoding="utf-8", errors="replace")
        self.persistent_load = resolve_id  # type: ignore[method-assign, assignment]

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _GLOBALS:
            raise LegacyFormatError(f"Unsupported global: {module}.{name}")
        return _GLOBALS[f"{module}.{name}"]

    def _discard_state(self) -> None:
        """BUILD would set attributes on any object. Weights need none of them."""
        self.stack.pop()

    def _set_item(self) -> None:
        _check_keys(self.stack[-2:-1])
        self.load_setitem()  # type: ignore[attr-defined]

    def _set_items(self) -> None:
        _check_keys(self.stack[::2])
        self.load_setitems()  # type: ignore[attr-defined]

    dispatch = {code: load for code, load in pickle._Unpickler.dispatch.items() if code in _ALLOWED_OPCODES}
    dispatch |= {ord(pickle.BUILD): _discard_state, ord(pickle.SETITEM): _set_item}  # type: ignore[dict-item]
    dispatch |= {ord(pickle.SETITEMS): _set_items}  # type: ignore[dict-item]


def load_legacy_file(path: str | Path) -> Any:
    """Return the file's plain data, with its tensors on the CPU."""
    file = io.BytesIO(
        Path(path).read_bytes()
    )  # so that no length in the file can allocate more than its size
    try:
        is_tar = file.getbuffer()[257:262] == b"ustar"
        content, storages = _read_tar_format(file) if is_tar else _read_stream_format(file)
        return _materialize(content, storages, {})
    except LegacyFormatError:
        raise
    except Exception as error:  # a malformed pickle raises any type
        raise LegacyFormatError(f"the file is truncated or malformed ({type(error).__name__})") from error


def _read_stream_format(file: BinaryIO) -> tuple[Any, dict]:
    """Three header pickles, the content, the storages' keys, and then their bytes."""
    records: dict[Any, _StorageRecord] = {}

    def resolve_id(saved_id: Any) -> _StorageRecord:
        id_type, dtype, key, _location, size, view = saved_id
        _check_keys([key])
        record = _StorageRecord(key, dtype, size, (0, size) if view is None else view[1:])
        first = records.setdefault(key, record)
        _check_sizes([size])
        if id_type != "storage" or first.dtype is not dtype or first.size != size:
            raise LegacyFormatError(f"storage {key!r} has conflicting descriptions")
        return record

    magic_number, _version, system = (_RecordUnpickler(file).load() for _ in range(3))
    if magic_number != _MAGIC_NUMBER or system["little_endian"] is not True:
        raise LegacyFormatError("the header is not that of a little-endian torch file")
    content = _RecordUnpickler(file, resolve_id).load()
    keys = _RecordUnpickler(file).load()
    _check_keys(keys)
    return content, {key: _read_storage(file, records[key].dtype) for key in keys}


def _read_tar_format(file: BinaryIO) -> tuple[Any, dict]:
    """The format of torchvision's first ResNet weights: tables of storages and tensors, and the content."""
    with tarfile.open(fileobj=file, mode="r:") as archive:
        members = [archive.getmember(name) for name in _TAR_MEMBERS]
    if any(member.type != tarfile.REGTYPE or member.sparse for member in members):
        raise LegacyFormatError("an archive member is not a regular file")

    def load_values() -> Any:
        values = _RecordUnpickler(file).load()
        _check_keys(values[:2])
        return values

    storages: dict[Any, torch.Tensor] = {}
    records: dict[Any, Any] = {}
    file.seek(members[0].offset_data)
    for _ in range(_RecordUnpickler(file).load()):
        key, _location, dtype = load_values()
        storages[key] = storage = _read_storage(file, dtype)
        records[key] = _StorageRecord(key, dtype, len(storage), (0, len(storage)))
    for key, root_key, offset, size in _RecordUnpickler(file).load():
        _check_keys([key, root_key])
        root = records[root_key]
        records[key] = _StorageRecord(root.key, root.dtype, root.size, (offset, size))

    file.seek(members[1].offset_data)
    for _ in range(_RecordUnpickler(file).load()):
        key, storage_key, _type = load_values()
        (dimension_count,) = struct.unpack("<i4x", file.read(8))
        *geometry, offset = struct.unpack(f"<{2 * dimension_count + 1}q", file.read(16 * dimension_count + 8))
        shape, strides = tuple(geometry[:dimension_count]), tuple(geometry[dimension_count:])
        records[key] = _TensorRecord(records[storage_key], offset, shape, strides)

    file.seek(members[2].offset_data)
    return _RecordUnpickler(file, lambda saved_id: records[int(saved_id)]).load(), storages


def _read_storage(file: BinaryIO, dtype: torch.dtype) -> torch.Tensor:
    (size,) = struct.unpack("<Q", file.read(8))
    data = file.read(size * dtype.itemsize)
    if len(data) != size * dtype.itemsize:
        raise LegacyFormatError(f"the file ends inside a storage of {size} elements")
    return torch.frombuffer(bytearray(data), dtype=dtype) if size else torch.empty(0, dtype=dtype)


def _check_sizes(values: Any) -> None:
    if not all(type(value) is int and 0 <= value < 2**63 for value in values):
        raise LegacyFormatError("a size, offset or stride is not a non-negative integer")


def _materialize(value: Any, storages: dict, results: dict[int, Any]) -> Any:
    """Replace records with tensors. `results` keeps shared containers from being expanded repeatedly."""
    if isinstance(value, _SCALAR_TYPES):
        return value
    if id(value) not in results:
        if isinstance(value, _TensorRecord):
            result: Any = _create_tensor(value, storages)
        elif isinstance(value, dict):
            result = {key: _materialize(item, storages, results) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            result = type(value)([_materialize(item, storages, results) for item in value])
        else:
            raise LegacyFormatError(f"Unsupported class: {type(value).__name__}")
        results[id(value)] = result
    return results[id(value)]


def _create_tensor(record: _TensorRecord, storages: dict) -> torch.Tensor:
    storage = storages[record.storage.key]
    view_offset, view_size = record.storage.view
    _check_sizes([view_offset, view_size, record.offset, *record.shape, *record.strides])
    if len(storage) != record.storage.size or view_offset + view_size > len(storage):
        raise LegacyFormatError(f"storage {record.storage.key!r} does not have its declared size")
    if not len(record.shape) == len(record.strides) <= _MAX_DIMENSIONS:
        raise LegacyFormatError(f"a tensor has {len(record.shape)} sizes and {len(record.strides)} strides")

    element_count = math.prod(record.shape)
    if element_count == 0:
        return torch.empty(record.shape, dtype=storage.dtype)
    last_index = record.offset + sum(
        (size - 1) * stride for size, stride in zip(record.shape, record.strides)
    )
    if last_index >= view_size or element_count > max(view_size, _MAX_BROADCAST_ELEMENTS):
        raise LegacyFormatError(
            f"a tensor of shape {record.shape} exceeds its storage of {view_size} elements"
        )
    return storage.as_strided(record.shape, record.strides, view_offset + record.offset)
