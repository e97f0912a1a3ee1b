"""The file that holds a run's set of policies, and what was measured of each."""

from numbers import Integral
from pathlib import Path
from typing import TypedDict, cast

import numpy as np

from deap_policy.support.encoding import Stored
from deap_policy.support.errors import UsageError
from deap_policy.support.storage import PathLike, read_data, write_data

FORMAT_VERSION = 1
FILE_NAME = "policies.safetensors"  # In a run directory.

_KIND = "policy set"


class Members(TypedDict):
    """The contents of the file. Each array has a row for each member.

    Attributes:
        blueprint: What the members share, as a policy file has it.
        environment: The same for the environment.
        weights: The evolved parameters, by name.
        scalings: The offsets and scales of each member, which are empty for raw observations.
        columns: Those of `policies.csv`.
        objectives: 1 for each objective that is raised, and -1 for each that is lowered.
        grid: The `low`, `high`, `cells` and `offset` of a grid of behaviours; None for a front.
    """

    blueprint: Stored
    environment: Stored
    weights: dict[str, np.ndarray]
    scalings: np.ndarray
    columns: dict[str, np.ndarray]
    objectives: tuple[float, ...]
    grid: Stored


def write_members(path: PathLike, members: Members) -> None:
    """Write the file."""
    write_data(path, _KIND, FORMAT_VERSION, members)


def read_members(path: PathLike) -> Members:
    """Return the contents of the file, given that or its run directory."""
    path = Path(path).expanduser()
    if path.is_dir() and not (path / FILE_NAME).exists():
        raise UsageError(
            f"{path} holds no set of policies: only a finished run of nsga2 or map-elites has one."
        )
    file = path / FILE_NAME if path.is_dir() else path
    return cast("Members", read_data(file, _KIND, FORMAT_VERSION))


def read_member(path: PathLike, member: int) -> dict[str, Stored]:
    """Return one member, as a policy file of its own would hold it."""
    members = read_members(path)
    count = len(members["scalings"])
    if isinstance(member, bool) or not isinstance(member, Integral) or not 0 <= member < count:
        raise UsageError(
            f"member must be a row of policies.csv, from 0 to {count - 1}, not {member!r}."
        )
    offset, scale = members["scalings"][member].copy()
    return {
        "blueprint": members["blueprint"],
        "weights": {name: rows[member] for name, rows in members["weights"].items()},
        "scaling": {"offset": offset, "scale": scale} if offset.size else None,
        "environment": members["environment"],
    }
