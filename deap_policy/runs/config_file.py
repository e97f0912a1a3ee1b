"""`config.toml`: a `Config` as people and runs write it."""

import tomllib
from dataclasses import replace
from pathlib import Path

import tomli_w

from deap_policy.runs.config import Config
from deap_policy.support.errors import UsageError, check_count, hint
from deap_policy.support.settings import declared

FORMAT_VERSION = 2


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
    if not values:
        raise UsageError(f'{path} has no settings: write lines such as env = "CartPole-v1".')
    try:
        config = _typed(Config(**values).checked())
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    if config.start is None:
        return config
    return replace(config, start=str(path.parent / Path(config.start).expanduser()))


def config_bytes(config: Config) -> bytes:
    """Return the content of a config file."""
    values = {
        k: v
        for k, v in config.flat().items()
        if v is not None and (v or k not in ("own_code", "may_change"))
    }
    try:
        return tomli_w.dumps({"format": FORMAT_VERSION, **values}).encode()
    except TypeError as error:
        raise UsageError(f"TOML cannot hold env_kwargs ({error}): pass them to train.") from error


def _typed(config: Config) -> Config:
    """Return the config with the settings of a built-in algorithm checked, and in their types."""
    from deap_policy.algorithms.choice import settings_of

    if "algorithm" in config.own_code:
        return config
    known = settings_of()
    if config.algorithm is not None:
        known |= settings_of([config.algorithm])
    settings = {}
    for name, value in config.settings.items():
        if name not in known:
            advice = hint(name, [*known, *declared(Config)]) or " `train --help` lists them."
            raise UsageError(f"there is no setting {name!r}.{advice}")
        settings[name] = next(iter(known[name].values())).checked(name, value)
    return replace(config, settings=settings)
