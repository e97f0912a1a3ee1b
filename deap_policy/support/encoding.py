"""Nested data as a safetensors file: arrays as its tensors, the rest as JSON in its header.

The JSON holds `checksum`, `kind`, `version` and `data`. The checksum is the CRC-32 of the whole
file with zeros in its place; files of release 0.1 have none. A header may not pass 100 MB, so what
would swell it goes into tensors of bytes: arrays past a number, and `data` itself if it is long.
"""

import json
import math
import sys
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy

from deap_policy.support.errors import UsageError

# What a file holds is known only to the code that wrote it.
Stored: TypeAlias = Any

# What reading a damaged file raises.
DAMAGE = (safetensors.SafetensorError, ValueError, LookupError, TypeError, AttributeError)

_HEADER_KEY = "deap_policy"
_PLAIN = frozenset({type(None), bool, int, float, str})
_BLANK_CHECKSUM = "0" * 8
_BEFORE_CHECKSUM = rb"{\"checksum\": \""  # As it stands in the header: JSON inside JSON.
_UNCHECKED_KEYS = {"kind", "version", "data"}

_LARGEST_HEADER = 100_000_000
_LONGEST_DATA = 1_000_000
_MOST_TENSORS, _LONGEST_NAME = 5000, 500
_OVERFLOW, _LONG_DATA = "__overflow__", "__data__"
_RESERVED = ("__metadata__", _OVERFLOW, _LONG_DATA)


def encode(kind: str, version: int, data: Mapping[str, object]) -> list[bytes | memoryview]:
    """Return the contents of a file, in pieces, which spares a copy of a large one."""
    encoder = _Encoder()
    header = {"checksum": _BLANK_CHECKSUM, "kind": kind, "version": version}
    text = json.dumps(header | {"data": encoder.encode(data, "")})
    tensors = encoder.tensors
    if encoder.overflow is not None:
        tensors[_OVERFLOW] = np.frombuffer(encoder.overflow, np.uint8)
    if len(text) > _LONGEST_DATA:
        tensors[_LONG_DATA] = np.frombuffer(text.encode(), np.uint8)
        text = json.dumps(header)
    before, _, after = _around_checksum(safetensors.numpy.save(tensors, {_HEADER_KEY: text}))
    return [before, _checksum(before, after), after]


def read_header(file: BinaryIO) -> dict[str, Stored]:
    """Return our part of a file's header."""
    size = min(int.from_bytes(file.read(8), "little"), _LARGEST_HEADER)
    return json.loads(json.loads(file.read(size))["__metadata__"][_HEADER_KEY])


def decode(header: Mapping[str, Stored], content: bytes) -> dict[str, Stored]:
    """Return the data in a file, or raise one of `DAMAGE`."""
    if header.keys() != _UNCHECKED_KEYS:
        before, checksum, after = _around_checksum(content)
        if checksum != _checksum(before, after):
            raise ValueError("The checksum does not match.")
    tensors = safetensors.numpy.load(content)
    if "data" not in header:
        header = json.loads(tensors[_LONG_DATA].tobytes())
    return dict(_decode(header["data"], tensors))


def _around_checksum(content: bytes) -> tuple[memoryview, bytes, memoryview]:
    start = content.index(_BEFORE_CHECKSUM) + len(_BEFORE_CHECKSUM)
    end, view = start + len(_BLANK_CHECKSUM), memoryview(content)
    return view[:start], content[start:end], view[end:]


def _checksum(before: memoryview, after: memoryview) -> bytes:
    return b"%08x" % zlib.crc32(after, zlib.crc32(bytes(before) + _BLANK_CHECKSUM.encode()))


class _Encoder:
    """Turns data into what JSON can hold, and collects its arrays."""

    def __init__(self) -> None:
        self.tensors: dict[str, np.ndarray] = {}
        self.overflow: bytearray | None = None

    def encode(self, value: object, where: str) -> object:
        value = value.item() if isinstance(value, np.generic) else value
        if type(value) in _PLAIN:
            return value
        if isinstance(value, list | tuple):
            items = [
                item if type(item) in _PLAIN else self.encode(item, f"{where}{index}/")
                for index, item in enumerate(value)
            ]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Mapping):
            if all(type(key) is str for key in value):
                return {"dict": {k: self.encode(v, f"{where}{k}/") for k, v in value.items()}}
            return {"pairs": self.encode(list(value.items()), where)}
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            return {"tensor": self.encode(value.numpy(force=True), where)}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return self._place(value, where.removesuffix("/"))
        raise UsageError(
            f"Cannot store the {type(value).__name__} at {where!r}: "
            "use numbers, text, arrays, lists, tuples and dicts."
        )

    def _place(self, array: np.ndarray, name: str) -> object:
        while name in self.tensors or name in _RESERVED:  # Keys may hold slashes themselves.
            name += "'"
        has_room = len(self.tensors) < _MOST_TENSORS and len(name) <= _LONGEST_NAME
        if has_room and name.isprintable() and array.itemsize <= 8:
            self.tensors[name] = np.require(array, requirements="C")
            return {"array": name}
        self.overflow = self.overflow or bytearray()
        offset = len(self.overflow)
        self.overflow += array.tobytes()
        return {"overflow": [array.dtype.str, array.shape, offset]}


def _decode(value: Stored, tensors: Mapping[str, np.ndarray]) -> Stored:
    if isinstance(value, list):
        return [item if type(item) in _PLAIN else _decode(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    [(form, content)] = value.items()
    match form:
        case "dict":
            return {key: _decode(item, tensors) for key, item in content.items()}
        case "tuple":
            return tuple(_decode(content, tensors))
        case "pairs":
            return dict(_decode(content, tensors))
        case "tensor":
            import torch

            return torch.from_numpy(_decode(content, tensors))
        case "overflow":
            dtype, shape, offset = content
            flat = np.frombuffer(tensors[_OVERFLOW], dtype, math.prod(shape), offset)
            return flat.reshape(shape).copy()
    return tensors[content]
