"""Versioned files of nested data: arrays as safetensors, the rest as JSON in their header."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from deap_policy.support.errors import UsageError

PathLike = str | os.PathLike[str]

_HEADER_KEY = "deap_policy"
_PLAIN = frozenset({type(None), bool, int, float, str})


def prepare_path(path: PathLike) -> Path:
    """Return the path of a file to be written, with `~` expanded and its folder made."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise UsageError(f"{path} is a folder: name a file inside it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, with or without a byte-order mark."""
    if not path.is_file():
        raise UsageError(f"There is no file at {path}: check the path.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: save it again with that encoding.") from error


def write_atomically(path: PathLike, content: bytes) -> None:
    """Replace a file in one step, so that a crash or a full disk leaves the old one whole."""
    path = prepare_path(path)
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def exclusive(lock: Path, what: Path) -> Iterator[None]:
    """Keep other runs away from `what`. The lock ends with this process, however that ends."""
    import filelock

    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(lock, blocking=False))
        except filelock.Timeout:
            raise UsageError(f"Another run is using {what}: wait, or pick another path.") from None
        yield


def write_data(path: PathLike, kind: str, version: int, data: Mapping[str, Any]) -> None:
    """Store numbers, text and arrays, nested in lists, tuples and dicts."""
    arrays: dict[str, Any] = {}
    header = {"kind": kind, "version": version, "data": _encode(data, "", arrays)}
    write_atomically(path, safetensors.numpy.save(arrays, {_HEADER_KEY: json.dumps(header)}))


def read_data(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    """Read what `write_data` stored, refusing other kinds of file and newer versions."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise UsageError(f"There is no {kind} file at {path}: check the path.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[_HEADER_KEY])
            if header["kind"] != kind:
                raise UsageError(f"{path} is a {header['kind']} file: pass a {kind} file instead.")
            check_version(path, header["version"], version)
            return dict(_decode(header["data"], file))
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise UsageError(
            f"{path} is cut short, damaged or not a {kind} file of deap_policy: "
            "check the path, or copy the file again."
        ) from error


def check_version(path: PathLike, found: int, supported: int) -> None:
    """Refuse a file from a later release."""
    if found > supported:
        raise UsageError(
            f"{path} has format version {found} and this release reads up to {supported}: "
            "upgrade deap_policy."
        )


def _encode(value: Any, where: str, arrays: dict[str, Any]) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple):
        items = [
            item if type(item) in _PLAIN else _encode(item, f"{where}{index}/", arrays)
            for index, item in enumerate(value)
        ]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        if all(type(key) is str for key in value):
            return {"dict": {k: _encode(v, f"{where}{k}/", arrays) for k, v in value.items()}}
        return {"pairs": _encode(list(value.items()), where, arrays)}
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        return {"tensor": _encode(value.numpy(force=True), where, arrays)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        name = where.removesuffix("/")
        while name in arrays:  # Keys may hold slashes themselves.
            name += "'"
        arrays[name] = np.require(value, requirements="C")
        return {"array": name}
    raise UsageError(
        f"Cannot store the {type(value).__name__} at {where!r}: "
        "use numbers, text, arrays, lists, tuples and dicts."
    )


def _decode(value: Any, file: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item, file) for item in value]
    if not isinstance(value, dict):
        return value
    if "dict" in value:
        return {key: _decode(item, file) for key, item in value["dict"].items()}
    if "tuple" in value:
        return tuple(_decode(value["tuple"], file))
    if "pairs" in value:
        return dict(_decode(value["pairs"], file))
    if "tensor" in value:
        import torch

        return torch.from_numpy(_decode(value["tensor"], file))
    return file.get_tensor(value["array"])
