"""Chooses the engine for a task."""

import warnings
from collections.abc import Callable

from deap_policy.engines.compiled.engine import CompiledEngine
from deap_policy.engines.gymnasium_engine import GymnasiumEngine
from deap_policy.engines.interface import Engine, Task, Unsuitable
from deap_policy.support.errors import UsageError, check_choice

# From the fastest to the one that plays anything.
ENGINES: dict[str, Callable[[Task], Engine]] = {
    "compiled": CompiledEngine,
    "gymnasium": GymnasiumEngine,
}


def choose_engine(wanted: str, task: Task) -> tuple[Engine, str | None]:
    """Return the first engine that can play the task, and what kept the one before it out."""
    check_choice("engine", wanted, ["auto", *ENGINES])
    obstacle = None
    for name in ENGINES if wanted == "auto" else [wanted]:
        try:
            engine = ENGINES[name](task)
        except Unsuitable as reason:
            obstacle = str(reason)
            continue
        if obstacle and task.dynamics is not None:
            warnings.warn(f"Your dynamics are not used, as {obstacle}.", stacklevel=4)
        return engine, obstacle
    raise UsageError(f'The {wanted} engine cannot be used, as {obstacle}: use engine="auto".')
