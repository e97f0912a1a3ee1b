"""The way back from a policy's record of its environment to the task that it was trained on."""

from collections.abc import Mapping
from typing import Any

from deap_policy.environments.making import resolve
from deap_policy.support.errors import UsageError


def recorded_task(record: Mapping[str, Any], env: Any = None) -> tuple[Any, Any, int | None]:
    """Return (env, kwargs, max_steps) of the task that `Environment.describe` recorded.

    A given `env` takes the place of the recorded id. If it names the same environment, the recorded
    arguments and limit still apply.
    """
    limit = record["max_steps"]
    if env is None:
        env = record["id"]
        if env is None or ":" in env:
            raise UsageError(
                f"The environment {record['name']!r} needs your own code, which is never run "
                "because a file says so: name it yourself, with --env module:Id or in Python."
            )
    elif not (record["kwargs"] and isinstance(env, type) and env.__name__ == record["name"]):
        given = resolve(env)
        if given.name.rpartition(":")[2] != record["name"].rpartition(":")[2]:
            return env, None, None
        if not isinstance(env, str | type):  # A factory has its arguments, and perhaps a limit.
            return env, None, limit if given.has_default_limit else min(limit, given.max_steps)
    return env, record["kwargs"], limit
