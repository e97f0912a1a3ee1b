"""Instances of an environment, reused only while they start each episode as a new one would."""

import copy
from collections.abc import Mapping

from deap_policy.environments import memory
from deap_policy.environments.generators import reset
from deap_policy.environments.making import Environment
from deap_policy.environments.probing import Habits
from deap_policy.environments.state import (
    ABSENT,
    Env,
    Items,
    Path,
    State,
    differences,
    own_state,
    put,
)
from deap_policy.environments.trials import Trial, blamed_on
from deap_policy.policies.spaces import Observation
from deap_policy.support.errors import UsageError
from deap_policy.support.seeding import seed_globals


class Instances:
    """Starts episodes. A user's own environment is compared with a new one after each reset.

    What a used instance has kept is put back before its next reset. Where that cannot be done, each
    episode gets a new instance.

    Args:
        environment: How to make one.
        habits: What the trials showed.
        options: The `options` of every reset. No instance ever sees two sets of them.
        forgets: If False, instances keep their memory, so that what comes of it can be seen.
    """

    def __init__(
        self,
        environment: Environment,
        habits: Habits,
        options: Mapping[str, object] | None = None,
        *,
        forgets: bool = True,
    ) -> None:
        self.options = copy.deepcopy(dict(options or {}))
        self.carried = set(habits.carried)
        self._environment, self._habits, self._forgets = environment, habits, forgets
        self._reuses = habits.reusable or not forgets
        self._watches = habits.repeats and not habits.is_stock
        self._idle: list[Env] = []
        self._unwatched: set[Path] = set() if forgets else set(habits.carried)
        self._as_made: State = {}
        self._as_reset: State | None = None

    @property
    def keeps_count(self) -> bool:
        """Whether a used instance has been seen to keep a number or a list."""
        return self._watches and any(
            isinstance((self._as_reset or {}).get(path), int | Items) for path in self.carried
        )

    def start(self, seed: int) -> tuple[Env, Observation]:
        """Return an instance that has been reset with a seed, and its observation."""
        with blamed_on(seed):
            if self._idle and not self._rewind(self._idle[-1]):
                self._stop_reusing()
            if not self._idle:
                return self._start_new(seed)
            env = self._idle.pop()
            observation = self._reset(env, seed)
            if self._watches and own_state(env, self._unwatched) != self._as_reset:
                return self._compare(env, observation, seed)
            return env, observation

    def release(self, env: Env) -> None:
        """Take back an instance whose episode is over."""
        if self._reuses:
            self._idle.append(env)
        else:
            env.close()

    def close(self) -> None:
        """Close the instances that are not in use."""
        while self._idle:
            self._idle.pop().close()

    def _start_new(self, seed: int) -> tuple[Env, Observation]:
        env = self._environment.make()
        if is_first := self._watches and self._as_reset is None:
            self._as_made = own_state(env)
        observation = self._reset(env, seed)
        if is_first:
            self._as_reset = own_state(env, self._unwatched)
        return env, observation

    def _reset(self, env: Env, seed: int) -> Observation:
        try:
            return reset(env, seed, copy.deepcopy(self.options) if self.options else None)[0]
        except BaseException as error:
            env.close()
            if self.options and isinstance(error, TypeError) and "'options'" in str(error):
                raise UsageError(
                    "A curriculum reaches the environment through its reset: "
                    "define reset(self, *, seed=None, options=None)."
                ) from error
            raise

    def _rewind(self, env: Env) -> bool:
        if not (self._forgets and self._watches and self.carried):
            return True
        outermost = (p for p in self.carried if p[:-1] not in self.carried)
        return all(put(env, path, self._as_made.get(path, ABSENT)) for path in outermost)

    def _compare(self, env: Env, observation: Observation, seed: int) -> tuple[Env, Observation]:
        """Find out whether an unusual start comes from the seed, or from earlier episodes."""
        used = own_state(env, self._unwatched)
        if self._forgets:
            env.close()
        twin, its_observation = self._start_again(seed)
        new = own_state(twin, self._unwatched)
        kept = differences(used, new)
        self._unwatched |= differences(new, self._as_reset or {}) - kept
        if not self._forgets:
            self._unwatched |= kept
        elif kept & self.carried:
            self._stop_reusing()
        self._as_reset = own_state(twin, self._unwatched)
        is_news, self.carried = kept - self.carried, self.carried | kept
        if not (is_news or not self._forgets):
            return twin, its_observation
        twin.close()
        if is_news and not self.options:  # With options, a start may depend on what they set.
            memory.check_numbers(Trial(self._environment, self._habits.trial_steps), used, new)
        return self._start_again(seed) if self._forgets else (env, observation)

    def _start_again(self, seed: int) -> tuple[Env, Observation]:
        if not self._habits.independent:  # The caller has seeded them, and a reset has drawn.
            seed_globals(seed)
        return self._start_new(seed)

    def _stop_reusing(self) -> None:
        self._reuses = False
        self.close()
