"""Short trial episodes that find an environment's faults and habits before training starts."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from deap_policy.environments.making import Env, Environment
from deap_policy.policies.actor import Actor
from deap_policy.policies.blueprint import Blueprint
from deap_policy.support.errors import EpisodeError, UsageError
from deap_policy.support.seeding import drawn_since, global_state, globals_kept

_TRIAL_STEPS = 40


class Habits(NamedTuple):
    """What the engine must allow for, to make each episode depend on its seed alone.

    Attributes:
        repeats: A new instance repeats an episode from its seed.
        reusable: So does a used one.
        independent: Instances that are stepped in turn do not disturb each other.
        uses_seed: The trial episodes showed some randomness. If not, `Rollout.seeded` decides.
    """

    repeats: bool = True
    reusable: bool = True
    independent: bool = True
    uses_seed: bool = True


@contextmanager
def blamed_on(seed: int) -> Iterator[None]:
    """Add the episode's seed to whatever the block raises."""
    try:
        yield
    except (UsageError, EpisodeError):
        raise
    except Exception as error:
        raise EpisodeError(f"The episode of seed {seed} raised {error!r}") from error


def probe(environment: Environment, blueprint: Blueprint) -> Habits:
    """Play a few short episodes with random actions, and compare them."""
    actor = Actor(blueprint, 1)
    steps = min(_TRIAL_STEPS, environment.max_steps)

    def alone(env: Env, seed: int) -> list[bytes]:
        with globals_kept(seed):
            return list(_trace(env, actor, seed, steps))

    with globals_kept(), ExitStack() as stack:
        first = stack.enter_context(environment.make())
        expected = alone(first, 0)
        world = getattr(first.unwrapped, "world", None)
        alone(first, 1)
        # A Box2D world remembers old bodies, which changes some later episodes, but not most.
        keeps_world = "Box2D" in type(world).__module__ and world is vars(first.unwrapped)["world"]
        reusable = alone(first, 0) == expected and not keeps_world

        second = stack.enter_context(environment.make())
        before = global_state()
        pairs = list(zip_longest(_trace(second, actor, 0, steps), _trace(first, actor, 1, steps)))
        if [own for own, _ in pairs if own is not None] == expected and not drawn_since(before):
            return Habits(reusable=reusable)
        repeats = alone(stack.enter_context(environment.make()), 0) == expected
        # If nothing repeats anyway, new instances would only cost time.
        return Habits(repeats, reusable or not repeats, independent=False)


def _trace(env: Env, actor: Actor, seed: int, steps: int) -> Iterator[bytes]:
    parameters = inspect.signature(env.unwrapped.reset).parameters.values()
    if not any(p.name == "seed" or p.kind is p.VAR_KEYWORD for p in parameters):
        raise UsageError("The environment must define reset(self, *, seed=None, options=None).")
    actions = copy.deepcopy(env.action_space)
    actions.seed(seed)
    with blamed_on(seed):
        actor.see(0, _unpack(env.reset(seed=seed), "reset", "observation", "info")[0])
        yield actor.inputs[0].tobytes()
        for _ in range(steps):
            observation, reward, terminated, truncated, _ = _unpack(
                env.step(actions.sample()),
                "step",
                *("observation", "reward", "terminated", "truncated", "info"),
            )
            if reward is None or np.size(reward) != 1:
                raise UsageError(f"The environment's reward must be one number, not {reward!r}.")
            actor.see(0, observation)
            yield actor.inputs[0].tobytes() + np.asarray(reward, float).tobytes()
            if terminated or truncated:
                return


def _unpack(result: Any, method: str, *names: str) -> tuple[Any, ...]:
    if not isinstance(result, tuple) or len(result) != len(names):
        raise UsageError(f"The environment's {method} must return ({', '.join(names)}).")
    return result
