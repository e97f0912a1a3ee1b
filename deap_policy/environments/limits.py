"""Where to cut the episodes of an environment that has no time limit.

Every episode of a task is cut at the same step, so that one which never ends cannot score less than
one which ends late. That step should be past every end, and yet early if episodes can go on for
ever. So a few episodes are played, each with one steady action, for as long as they get anywhere.
"""

import copy
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from gymnasium import spaces

from deap_policy.environments.generators import seeded
from deap_policy.environments.making import DEFAULT_MAX_STEPS, Environment
from deap_policy.environments.state import Env, Hidden, Path, numbers, own_state, shared_state
from deap_policy.environments.trials import RandomActions, checked_step
from deap_policy.policies.spaces import Action

_LONG, _LONGEST_TRIAL, _LONGEST = 20_000, 100_000, 1_000_000
_LONGEST_DRIFT = 5000  # Without a clock, as a pendulum may spin for ever.
_MARGIN = 4  # Another policy may take so many times as long as the slowest trial.
_FIRST_STEPS = 4
# In seconds: before a pace is judged, that `_LONG` steps may take, and that any more may.
_GLANCE, _AFFORDABLE, _PATIENCE = 0.2, 10, 1


@dataclass
class _Findings:
    """What the episodes so far have shown.

    Attributes:
        needed: The steps that the environment could need, by the numbers and data that it holds.
        ticks: By how much each number changed in each of the episodes' first steps.
        is_opaque: Whether it holds something that cannot be read.
        longest: The length of the longest episode that ended.
        goes_on: Whether an episode did not end.
        is_slow: Whether it takes too long to find out.
    """

    needed: int = _LONG
    ticks: list[dict[Path, str]] = field(default_factory=list)
    is_opaque: bool = False
    longest: int = 0
    goes_on: bool = False
    is_slow: bool = False

    def clocks(self) -> set[Path]:
        """Return the numbers that change by the same amount at every step, whatever is done."""
        steady = set.intersection(*(set(tick.items()) for tick in self.ticks or [{}]))
        return {path for path, change in steady if float(change)}


def find_limit(environment: Environment) -> int:
    """Return the step at which to cut an episode that has not ended."""
    found = _Findings()
    for action in _steady_actions(environment):
        with environment.make() as env, seeded(0):
            try:
                _play(environment, env, action, found)
            except Exception:  # It has run past its data, or its numbers have overflowed.
                found.goes_on = True
        if found.is_slow:
            break
    # A clock ends every episode or none, so it may yet end those that outlive the trials.
    may_have_clock = found.clocks() or (found.is_opaque and found.is_slow)
    least = found.needed if may_have_clock and not found.goes_on else DEFAULT_MAX_STEPS
    return max(least, _MARGIN * found.longest if found.longest > least / 2 else 0)


def _steady_actions(environment: Environment) -> Iterator[Action | None]:
    """Yield the actions to try. None stands for a new one at each step, as masks need."""
    space, actions = environment.action_space, RandomActions(environment, 0)
    if environment.action_mask:
        yield None
    elif isinstance(space, spaces.Discrete):
        yield from (space.start + n for n in sorted({space.n * k // 4 for k in range(3)}))
        yield space.start + space.n - 1
    elif isinstance(space, spaces.Box) and space.is_bounded():
        yield from (space.low.copy(), actions.after(None), space.high.copy())
    else:
        yield from (actions.after(None) for _ in range(3))


def _play(environment: Environment, env: Env, action: Action | None, found: _Findings) -> None:
    observation, _ = env.reset(seed=0)
    state, actions = own_state(env), RandomActions(environment, 0)
    found.is_opaque |= any(isinstance(value, Hidden) for value in state.values())
    held = numbers(state | shared_state(env)).values()
    sizes = [size + DEFAULT_MAX_STEPS for size in held if type(size) is int and size <= _LONGEST]
    found.needed = max([found.needed, *sizes])

    before, began = numbers(state), time.perf_counter()
    directions: set[tuple[Path, bool]] | None = None
    for step in range(1, max(found.needed, _LONGEST_TRIAL)):
        chosen = actions.after(observation) if action is None else copy.deepcopy(action)
        observation, _, has_ended = checked_step(env, chosen)
        if step <= _FIRST_STEPS or step.bit_count() == 1:
            now = numbers(own_state(env))
            changes = {path: now[path] - before[path] for path in now.keys() & before.keys()}
            before = now
            if step <= _FIRST_STEPS:
                found.ticks.append({path: f"{change:.4g}" for path, change in changes.items()})
            elif step >= 32 and not has_ended:
                spent = found.clocks() if found.goes_on else set()
                moving = {(p, change > 0) for p, change in changes.items() if change}
                directions = moving if directions is None else directions & moving
                is_blind = found.is_opaque and not found.goes_on
                if not is_blind and all(path in spent for path, _ in directions):
                    break
        if has_ended:
            found.longest = max(found.longest, step)
            return
        seconds = time.perf_counter() - began
        if step > 1 and seconds > _GLANCE and seconds * found.needed / step > _AFFORDABLE:
            found.is_slow = True
            return
        if step > found.needed and (found.goes_on or seconds > _PATIENCE):
            break
        if step == _LONGEST_DRIFT and not (found.clocks() or found.is_opaque):
            break
    found.goes_on = True
