"""The way back from a policy's record of its environment to the task that it was trained on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deap_policy.environments.making import EnvSource, resolve
from deap_policy.environments.names import Wrap
from deap_policy.policies.spaces import Description
from deap_policy.support.errors import UsageError

_NEVER_RUN = "needs your own code, which is never run because a file says so"


class RecordedTask(NamedTuple):
    """The arguments of `resolve`."""

    env: EnvSource
    kwargs: Mapping[str, object]
    wrappers: Sequence[Wrap | str]
    max_steps: int | None


def recorded_task(
    record: Description,
    env: EnvSource | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    wrappers: Sequence[Wrap | str] | None = None,
) -> RecordedTask:
    """Return the task that `Environment.describe` recorded, with the caller's changes.

    Args:
        record: The description.
        env: Takes the place of the recorded id. If it names the same environment, the rest of the
            record still applies.
        env_kwargs: Are added to the recorded arguments, or replace those of the same name.
        wrappers: Take the place of the recorded ones.
    """
    changes = dict(env_kwargs or {})
    limit = None if record.get("has_default_limit") else record["max_steps"]
    limit = None if "max_episode_steps" in changes else limit
    if env is None:
        env = record["id"]
        if env is None or ":" in env:
            raise UsageError(
                f"The environment {record['name']!r} {_NEVER_RUN}: "
                "name it yourself, with --env module:Id or in Python."
            )
    elif not (isinstance(env, type) and env.__name__ == record["name"]):
        given = resolve(env, changes)
        if given.name.rpartition(":")[2] != record["name"].rpartition(":")[2]:
            return RecordedTask(env, changes, wrappers or (), None)
        if not isinstance(env, str | type):  # A factory has its arguments and wrappers.
            if limit is not None and not given.has_default_limit:
                limit = min(limit, given.max_steps)
            return RecordedTask(env, changes, wrappers or (), limit)
    if record["kwargs"] is None:
        needed = record.get("kwarg_names", list(changes) or ["those"])
        if missing := [name for name in needed if name not in changes]:
            raise UsageError(
                f"{record['name']!r} was made with arguments that no file can hold: pass "
                f"{', '.join(missing)} again, in env_kwargs or with a function that makes it."
            )
    kwargs = (record["kwargs"] or {}) | changes
    return RecordedTask(env, kwargs, wrappers or _recorded_wrappers(record), limit)


def _recorded_wrappers(record: Description) -> Sequence[str]:
    names = record.get("wrappers", [])
    if names is None or any(":" in name for name in names):
        which = "one of its wrappers" if names is None else f"wrapping it in {' '.join(names)}"
        raise UsageError(
            f"For {record['name']!r}, {which} {_NEVER_RUN}: "
            "name the wrappers yourself, with --wrappers or wrappers=."
        )
    return list(names)
