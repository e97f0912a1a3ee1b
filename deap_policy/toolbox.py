"""`make_toolbox`: wires an environment, a network and the operators into a DEAP toolbox."""

import hashlib
import math
import random
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from deap import base, tools

from deap_policy.engines.choice import choose_engine
from deap_policy.engines.compiled.dynamics import Dynamics
from deap_policy.engines.interface import Episode, Task
from deap_policy.environments.making import resolve
from deap_policy.evaluation.evaluator import VALIDATION_SEEDS, Evaluator
from deap_policy.evaluation.scoring import Scoring
from deap_policy.operators.crossover import cxLayerSwap
from deap_policy.operators.mutation import mutSigmaNoise
from deap_policy.operators.noise import Noise, Sigma, spread
from deap_policy.operators.schedules import Schedule
from deap_policy.policies.blueprint import Blueprint, design, redesign
from deap_policy.policies.policy import Policy
from deap_policy.policies.scaling import initial_scaling
from deap_policy.starting import Nursery, load_start, open_start
from deap_policy.support.errors import UsageError, check_count, check_positive
from deap_policy.support.seeding import MAX_SEED, seed_globals
from deap_policy.weights import clone, vector_of
from deap_policy.workers.executors import LocalProcesses, choose_pool
from deap_policy.workers.spreading import Workers
from deap_policy.workers.trials import examine

MAX_EPISODES = len(VALIDATION_SEEDS)


def make_toolbox(
    env: Any,
    network: Any = None,
    *,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    episodes: int = 3,
    max_steps: int | None = None,
    sigma: Sigma | None = None,
    schedule: str | Schedule = "adaptive",
    goal: float | None = None,
    scaling: Any = None,
    seed: int | None = None,
    workers: Any = None,
    engine: str = "auto",
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[Callable[[Any], Any]] = (),
    dynamics: Dynamics | None = None,
    training_steps: int | None = None,
    discount: float = 1.0,
    reward_offset: float = 0.0,
    fitness: Callable[[Episode], Any] | None = None,
    objectives: Sequence[float] = (1.0,),
    behaviour: Callable[[Episode], Any] | None = None,
    validation_episodes: int = 100,
    action_mapping: str | None = None,
    action_noise: float = 0.0,
    start: Any = None,
    compact: bool = False,
    device: str | None = None,
    timeout: float | None = None,
) -> Any:
    """Return a `deap.base.Toolbox` that evolves a policy for an environment.

    It seeds the global generators of `random`, NumPy and torch, as DEAP's operators draw from them.

    Args:
        env: An id such as `"CartPole-v1"` or `"module:Id"`, an `Env` class, or a function that
            returns a new environment.
        network: An `nn.Module` from a batch of observations to a batch of outputs, or a built-in
            one: `"mlp"`, `"gru"`, `"lstm"`, `"cnn"`, `"cnn-such"`. By default a CNN for pictures
            and an MLP for all else.
        hidden: The hidden widths of a built-in network; `[32]` for the MLP, and `[]` is linear.
        activation: `"relu"`, the default, or `"tanh"`, for a built-in network.
        episodes: The training episodes that a fitness is the mean of.
        max_steps: The limit on an episode. By default the environment's own, or else 1000.
        sigma: The first sigma of `toolbox.noise`: a number, or one for each layer by name. By
            default 4 / sqrt(parameters), at most 0.25.
        schedule: `"adaptive"`, `"annealed"`, `"constant"`, or a function of a `Trend`.
        goal: The fitness that the adaptive schedule aims for; by default the environment's
            threshold, where fitness is its plain return.
        scaling: What is done to observations: `"none"`, the default; `"bounds"`, to between -1
            and 1; `"running"`, to mean 0 and variance 1; or an (offset, scale) pair.
        seed: Fixes the run. By default one is drawn, and kept as `toolbox.seed`.
        workers: A count, by default the CPUs that the process may use; or an `Executor`, a Dask
            client, or the address of a Dask scheduler.
        engine: `"compiled"`, `"gymnasium"`, or `"auto"` for compiled wherever that is faithful.
        env_kwargs: Arguments for the environment.
        wrappers: Functions or classes that wrap the environment, innermost first.
        dynamics: Your own compiled `Dynamics` for the environment.
        training_steps: A shorter limit on training episodes. Validation and tests play whole ones.
        discount: The discount per step of rewards in training.
        reward_offset: Added to every reward in training, for example to cancel a survival bonus.
        fitness: A function from an `Episode` to one number, or to one for each objective.
        objectives: 1 for each objective to raise and -1 for each to lower.
        behaviour: A function from an `Episode` to the numbers that novelty search compares; by
            default the last observation.
        validation_episodes: The episodes on which `toolbox.champion` chooses.
        action_mapping: How outputs get inside a Box: `"tanh"`, the default of built-in networks,
            or `"clip"`, the default of your own.
        action_noise: Above 0, actions are sampled, seeded by the episode: this is the temperature
            of a softmax over discrete choices, and the standard deviation of continuous outputs.
        start: Trained weights to start from: a `state_dict`, a `Policy`, or a policy's path. A
            policy brings its network, scaling and action mapping along.
        compact: Whether individuals are `CompactIndividual`s, which hold only seeds.
        device: A torch device for the forward passes, such as `"cuda"`.
        timeout: Seconds after which an episode of the Gymnasium engine counts as hung.

    Returns:
        A toolbox with the slots `individual`, `population`, `clone`, `mate`, `mutate`, `select`,
        `evaluate`, `map`, `next_episodes`, `rollout`, `validate`, `champion`, `test`, `policy` and
        `close`, and the attributes `noise`, `seed`, `engine` and `description`.

    Raises:
        UsageError: For a setting that cannot work.
    """
    given_seed = seed if seed is None else check_count("seed", seed, 0, MAX_SEED)
    seed = random.randrange(2**31) if given_seed is None else given_seed
    episodes = check_count("episodes", episodes, most=MAX_EPISODES)
    validation_episodes = check_count("validation_episodes", validation_episodes, most=MAX_EPISODES)
    timeout = None if timeout is None else check_positive("timeout", timeout)
    if compact and start is not None:
        raise UsageError(
            "Compact individuals grow from seeds, not from start=: drop one of the two."
        )
    scoring = Scoring(discount, training_steps, reward_offset, fitness, objectives, behaviour)
    pool = choose_pool(workers)

    environment = resolve(env, env_kwargs, wrappers, max_steps)
    start = open_start(start, network)
    plan = partial(redesign, start.blueprint) if isinstance(start, Policy) else design
    blueprint = plan(
        environment.observation_space,
        environment.action_space,
        network=network,
        hidden=hidden,
        activation=activation,
        action_mapping=action_mapping,
        action_noise=action_noise,
        device=device,
    )
    layout = blueprint.network.layout
    weights, trained_scaling = load_start(start, blueprint.network)
    is_running = isinstance(scaling, str) and scaling == "running"
    first_scaling = initial_scaling(
        "none" if scaling is None else scaling, environment.observation_space
    )
    if trained_scaling is not None and (scaling is None or is_running):
        first_scaling = trained_scaling
    if isinstance(sigma, Mapping):
        spread(sigma, layout)
    noise = Noise(
        min(0.25, 4 / math.sqrt(layout.size)) if sigma is None else sigma,
        schedule,
        environment.threshold if goal is None and scoring.is_plain_return else goal,
    )
    habits = examine(environment, blueprint, pool, timeout)
    is_local = isinstance(pool, LocalProcesses)
    task = Task(
        environment,
        blueprint,
        habits,
        dynamics,
        scoring.needs_details,
        pool.count if is_local else 1,
    )
    chosen: Any
    chosen, obstacle = choose_engine(engine, task)
    reason = obstacle or chosen.description
    if not (chosen.uses_threads and is_local):
        chosen = Workers(chosen, pool, None if chosen.uses_threads else timeout)
    evaluator = Evaluator(
        chosen,
        layout,
        scoring,
        first_scaling,
        tracks_observations=is_running,
        episodes=episodes,
        validation_episodes=validation_episodes,
        seed=seed,
    )
    if is_running and trained_scaling is not None:
        evaluator.trust_scaling()
    nursery = Nursery(blueprint.network, noise, tuple(map(float, objectives)), weights, compact)
    seed_globals(seed)
    noise.centre = nursery.origin()

    toolbox = base.Toolbox()
    toolbox.register("individual", nursery.individual)
    toolbox.register("population", nursery.population, toolbox)
    toolbox.register("clone", clone)
    toolbox.register("mate", cxLayerSwap)
    toolbox.register("mutate", mutSigmaNoise, sigma=noise)
    toolbox.register("select", tools.selTournament, tournsize=3)
    for slot in ("evaluate", "map", "next_episodes", "rollout", "validate", "test"):
        toolbox.register(slot, getattr(evaluator, slot))
    toolbox.register("champion", evaluator.champion, toolbox)
    toolbox.register("policy", _policy, blueprint, evaluator, environment.describe())
    toolbox.register("close", chosen.close)

    toolbox.noise, toolbox.evaluator, toolbox.environment = noise, evaluator, environment
    toolbox.seed, toolbox.episodes, toolbox.engine = seed, episodes, chosen.name
    toolbox.description = {
        "environment": f"{environment.name}, at most {environment.max_steps} steps",
        "network": f"{blueprint.network}, {layout.size:,} parameters",
        "engine": f"{chosen.name} ({reason})",
        "workers": str(pool),
        "seed": str(seed),
    }
    is_fallback = engine == "auto" and chosen.name != "compiled"
    toolbox.notice = f"Running in Gymnasium: {reason}." if is_fallback else ""
    if environment.has_default_limit:
        limit = f"Episodes are cut at {environment.max_steps} steps, unless you set max_steps."
        toolbox.notice = f"{toolbox.notice} {limit}".strip()
    toolbox.settings = {
        "seed": given_seed,
        "env": environment.name,
        "env_kwargs": environment.describe()["kwargs"],
        "wrappers and arguments": [*map(_name_of, wrappers), *environment.makeup],
        "max_steps": environment.max_steps,
        "network": toolbox.description["network"],
        "engine": chosen.name,
        "episodes": episodes,
        "sigma": noise.sigma,
        "schedule": _name_of(noise.schedule),
        "goal": noise.goal,
        "scaling": "running" if is_running else _digest(first_scaling),
        "training_steps": training_steps,
        "discount": discount,
        "reward_offset": reward_offset,
        "fitness": _name_of(fitness),
        "objectives": nursery.objectives,
        "behaviour": _name_of(behaviour),
        "action_mapping": blueprint.action_mapping,
        "action_noise": blueprint.action_noise,
        "compact": compact,
    }
    return toolbox


def _policy(
    blueprint: Blueprint, evaluator: Evaluator, environment: Any, individual: Any
) -> Policy:
    """Return the individual as a `Policy`, with the scaling that it was scored with."""
    weights = vector_of(individual, blueprint.network.layout).copy()
    return Policy(blueprint, weights, evaluator.scaling_of(individual), environment)


def _name_of(code: Any) -> str:
    """Return a name for a user's function or object that is the same in the next process."""
    if hasattr(code, "__dataclass_fields__") and not isinstance(code, type):
        return repr(code)
    return getattr(getattr(code, "func", code), "__name__", type(code).__name__)


def _digest(scaling: Any) -> str:
    return (
        "none" if scaling is None else hashlib.sha256(np.array(scaling).tobytes()).hexdigest()[:8]
    )
