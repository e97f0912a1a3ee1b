"""The thorough check of dynamics that a user has written."""

import numpy as np

from deap_policy.engines.compiled.auditing import Auditor
from deap_policy.engines.compiled.dynamics import Dynamics
from deap_policy.engines.compiled.engine import CompiledEngine
from deap_policy.engines.interface import Job, Rollout, Task, Unsuitable
from deap_policy.environments.making import resolve
from deap_policy.environments.probing import probe
from deap_policy.policies.blueprint import design
from deap_policy.support.errors import UsageError, check_count

_SCOUTS, _SCOUT_STEPS = 2000, 1000
_MOST_FOLLOWED = 24


def check_dynamics(dynamics: Dynamics, steps: int = 10_000, seed: int = 0) -> None:
    """Compare compiled dynamics with their Gymnasium class, one step at a time.

    Both take the same actions from the same states: first `steps` random ones, and then those of
    the policies that go furthest, in any direction, among two thousand random ones.

    Raises:
        UsageError: With the first state and action on which the two differ.
    """
    check_count("steps", steps)
    environment = resolve(dynamics.env)
    blueprint = design(environment.observation_space, environment.action_space, "mlp", hidden=[8])
    habits = probe(environment, blueprint)
    task = Task(habits.applied_to(environment), blueprint, habits, dynamics)
    auditor = Auditor(task, heeds_truncation=False)
    try:
        engine = CompiledEngine(task, auditor)
        fault = auditor.randomly(engine.program, steps, seed) or _scout(engine, task, seed)
        engine.close()
    except Unsuitable as reason:
        fault = str(reason)
    if fault:
        raise UsageError(f"The dynamics do not match their environment: {fault}.")


def _scout(engine: CompiledEngine, task: Task, seed: int) -> str | None:
    genomes = [task.blueprint.network.draw(1, seed + index) for index in range(_SCOUTS)]
    job = Job(genomes, (seed,), range(_SCOUTS), max_steps=_SCOUT_STEPS)
    for index in _extremes(engine.play(job)):
        if fault := engine.audit(job.part(index, index + 1)):
            return fault
    return None


def _extremes(rollout: Rollout) -> list[int]:
    """Return the episodes with the most and the least steps, return and each last observation."""
    measures = np.nan_to_num(np.c_[rollout.steps, rollout.returns, rollout.last])
    pairs = np.c_[measures.argmax(0), measures.argmin(0)]
    return list(dict.fromkeys(pairs.ravel().tolist()))[:_MOST_FOLLOWED]
