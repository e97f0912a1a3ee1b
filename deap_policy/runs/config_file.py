"""`config.toml`: a `Config` as people and runs write it."""

import dataclasses
import tomllib
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import tomli_w

from deap_policy.runs.config import Config
from deap_policy.support.errors import UsageError, check_count, hint

FORMAT_VERSION = 1

_TYPES = typing.get_type_hints(Config)
_WORDS = {int: "a whole number", float: "a number", str: "text in quotes", bool: "true or false"}


def read_config(path: Path) -> Config:
    """Read a config file. A relative `start` is taken from the file's own folder."""
    from deap_policy.support.storage import check_version, read_text

    path = path.expanduser()
    path = path / "config.toml" if path.is_dir() else path
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f'{path} is not valid TOML ({error}): write lines such as env = "CartPole-v1", '
            "sigma = 0.5 and tensorboard = true, with paths in 'single quotes'."
        ) from error
    values = {key.strip().lower().replace("-", "_"): value for key, value in table.items()}
    if len(values) < len(table):
        raise UsageError(f"{path} has one setting under two spellings: delete one.")
    check_version(path, check_count("format", values.pop("format", FORMAT_VERSION)), FORMAT_VERSION)
    config = checked(values, f"{path}: ")
    if config.start is None:
        return config
    return dataclasses.replace(config, start=str(path.parent / Path(config.start).expanduser()))


def config_bytes(config: Config) -> bytes:
    """Return the content of a config file."""
    values = {k: v for k, v in vars(config).items() if v is not None and (v or k != "own_code")}
    try:
        return tomli_w.dumps({"format": FORMAT_VERSION, **values}).encode()
    except TypeError as error:
        raise UsageError(f"TOML cannot hold env_kwargs ({error}): pass them to train.") from error


def checked(values: Mapping[str, Any], where: str = "") -> Config:
    """Return a `Config` of these values in their declared types; 1 may stand for 1.0."""
    converted = {}
    for name, value in values.items():
        if name not in _TYPES:
            advice = hint(name, _TYPES) or " `deap-policy train --help` lists them."
            raise UsageError(f"{where}there is no setting {name!r}.{advice}")
        try:
            converted[name] = _convert(value, _TYPES[name])
        except TypeError as error:
            raise UsageError(f"{where}{name} must be {error}, not {value!r}.") from None
    return Config(**converted)


def _convert(value: Any, kind: Any) -> Any:
    """Return `value` as `kind`, or raise a TypeError that says in words what `kind` is."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    value = value.tolist() if hasattr(value, "tolist") else value
    if origin in (types.UnionType, typing.Union):
        if value is None:
            return None
        wanted = []
        for part in parts[:-1]:  # The last is None.
            try:
                return _convert(value, part)
            except TypeError as error:
                wanted.append(str(error))
        raise TypeError(" or ".join(wanted))
    if origin is Literal:
        if value not in parts:
            raise TypeError(f"one of {', '.join(map(repr, parts))}")
        return value
    if origin is tuple:
        if not isinstance(value, list | tuple):
            raise TypeError("a list in square brackets")
        return tuple(_convert(item, parts[0]) for item in value)
    if origin is dict:
        if not isinstance(value, dict):
            raise TypeError("a table, such as {g = 9.8}")
        return value
    is_number = type(value) in (int, float)
    if type(value) is kind or (is_number and (kind is float or (kind is int and value % 1 == 0))):
        return kind(value)
    raise TypeError(_WORDS[kind])
