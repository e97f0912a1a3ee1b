"""`make_toolbox`: wires an environment, a network and the operators into a DEAP toolbox."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from deap import tools
from numpy.typing import ArrayLike

from deap_policy.algorithms.hosts import LoopToolbox
from deap_policy.engines.compiled.dynamics import Dynamics
from deap_policy.engines.interface import Rollout, Task
from deap_policy.environments.making import Environment, EnvSource, resolve
from deap_policy.environments.names import Wrap
from deap_policy.evaluation.assessment import Results
from deap_policy.evaluation.evaluator import Curriculum, Evaluator
from deap_policy.evaluation.players import Players
from deap_policy.evaluation.scoring import EpisodeFunction, Score, Scoring
from deap_policy.evaluation.seeds import TrainingSeeds
from deap_policy.evaluation.statistics import as_scaling, statistics_for
from deap_policy.operators.crossover import cxLayerSwap
from deap_policy.operators.mutation import mutSigmaNoise
from deap_policy.operators.noise import Noise, Sigma, spread
from deap_policy.operators.schedules import Schedule
from deap_policy.policies.blueprint import design, redesign
from deap_policy.policies.policy import Policy
from deap_policy.starting import Nursery, Start, load_start, open_start
from deap_policy.support.errors import check_positive
from deap_policy.support.seeding import Streams
from deap_policy.weights import Individual, W, Weights, clone, vector_of
from deap_policy.workers.executors import WorkersChoice, choose_pool
from deap_policy.workers.trials import examine

if TYPE_CHECKING:
    from torch import nn

T = TypeVar("T")


class PolicyToolbox(LoopToolbox):
    """The `deap.base.Toolbox` that `make_toolbox` returns. Each method is also a slot.

    Attributes:
        noise: The sigma that mutation adds, its schedule, and the centre of the latest parents.
    """

    assess: Callable[[Sequence[Weights]], Results]
    validate: Callable[[Sequence[Weights]], list[Score]]
    rollout: Callable[[Sequence[Weights], Iterable[int]], Rollout]
    close: Callable[[], None]

    if TYPE_CHECKING:

        def map(self, function: Callable[..., T], *iterables: Iterable[object]) -> Iterable[T]:
            """Work as the built-in `map` does, but give our `evaluate` all at once."""

        def next_episodes(self, options: Mapping[str, object] | None = None) -> None:
            """Draw new training seeds, and bring running observation statistics up to date."""

        def test(self, individual: Weights, episodes: int = 100) -> Score:
            """Return the real environment's own score on the first test episodes."""

    def __init__(self, evaluator: Evaluator, nursery: Nursery) -> None:
        super().__init__()
        self.evaluator, self.nursery = evaluator, nursery
        self.noise, self.streams = nursery.noise, nursery.streams
        generator = self.streams.generator
        self.register("clone", clone)
        self.register("mate", cxLayerSwap, generator=generator)
        self.register("mutate", mutSigmaNoise, sigma=self.noise, generator=generator)
        self.register("select", self.streams.lent_to(tools.selTournament), tournsize=3)
        self.register("close", evaluator.close)
        for owner, slots in (
            (nursery, ("individual", "to_vector", "from_vector")),
            (
                evaluator,
                ("evaluate", "map", "assess", "next_episodes", "rollout", "validate", "test"),
            ),
            (self, ("population", "champion", "policy")),
        ):
            for slot in slots:
                self.register(slot, getattr(owner, slot))

    def population(self, n: int) -> list[Individual]:
        """Return `n` results of `individual`, led by any starting weights."""
        return self.nursery.population(self.individual, n)

    def champion(self, candidates: Iterable[W]) -> W:
        """Return the candidate that does best on the validation episodes.

        If `evaluate` is decorated or replaced, say with a penalty, that is the judge.
        """
        return self.evaluator.champion(self.evaluate, candidates)

    def policy(self, individual: Weights) -> Policy:
        """Return the individual as a `Policy`, with the scaling that it was scored with."""
        task, [scaling] = self.evaluator.players.task, self.evaluator.scalings_of([individual])
        weights = vector_of(individual, self.evaluator.layout).copy()
        return Policy(task.blueprint, weights, as_scaling(scaling), task.environment.describe())

    @property
    def seed(self) -> int:
        """The seed that fixes all that the toolbox and our loops do."""
        return self.streams.seed

    @property
    def engine(self) -> str:
        """The name of the engine that plays training episodes."""
        return self.evaluator.engine.name

    @property
    def notice(self) -> str:
        """Why the fastest engine is not used, if it is not."""
        return self.evaluator.notice()

    @property
    def environment(self) -> Environment:
        """What is known of the environment."""
        return self.evaluator.players.task.environment

    @property
    def episodes(self) -> int:
        """The training episodes that a fitness is the mean of. It may be set."""
        return self.evaluator.episodes

    @episodes.setter
    def episodes(self, episodes: int) -> None:
        self.evaluator.training_seeds.resize(episodes)

    @property
    def compact(self) -> bool:
        """Whether new individuals hold only seeds. It may be set."""
        return self.nursery.compact

    @compact.setter
    def compact(self, compact: bool) -> None:
        self.nursery.make_compact(compact)

    @property
    def starting_point(self) -> Individual | None:  # type: ignore[override]
        """The trained weights that the search starts from, if there are any."""
        return self.nursery.starting_point()

    @property
    def description(self) -> dict[str, str]:
        """The environment, the network, the engine and why it runs, the workers and the seed."""
        players, environment = self.evaluator.players, self.environment
        network = players.task.blueprint.network
        limit = "" if environment.has_default_limit else f", at most {environment.max_steps} steps"
        return {
            "environment": environment.name + limit,
            "network": f"{network}, {network.layout.size:,} parameters",
            "engine": f"{self.engine} ({players.obstacle or players.engine.description})",
            "workers": str(players.pool),
            "seed": str(self.seed),
        }


def make_toolbox(
    env: EnvSource,
    network: "nn.Module | str | None" = None,
    *,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    episodes: int = 3,
    max_steps: int | None = None,
    sigma: Sigma | None = None,
    schedule: str | Schedule | None = None,
    goal: float | None = None,
    scaling: str | tuple[ArrayLike, ArrayLike] | None = None,
    seed: int | None = None,
    workers: WorkersChoice = None,
    engine: str = "auto",
    env_kwargs: Mapping[str, object] | None = None,
    wrappers: Sequence[Wrap | str] = (),
    dynamics: Dynamics | None = None,
    training_steps: int | None = None,
    curriculum: Curriculum | None = None,
    discount: float = 1.0,
    reward_offset: float = 0.0,
    fitness: EpisodeFunction | None = None,
    objectives: Sequence[float] = (1.0,),
    behaviour: EpisodeFunction | None = None,
    validation_episodes: int = 100,
    action_mapping: str | None = None,
    action_noise: float = 0.0,
    action_mask: bool = False,
    start: "Start | None" = None,
    compact: bool = False,
    device: str | None = None,
    timeout: float | None = None,
) -> PolicyToolbox:
    """Return a `deap.base.Toolbox` that evolves a policy for an environment.

    Args:
        env: An id such as `"CartPole-v1"` or `"module:Id"`, an `Env` class, or a function that
            returns a new environment.
        network: An `nn.Module` from a batch of observations to a batch of outputs, or a built-in
            one: `"mlp"`, `"gru"`, `"lstm"`, `"cnn"`, `"cnn-such"`. By default a CNN for pictures
            and an MLP for all else.
        hidden: The hidden widths of a built-in network; `[32]` for the MLP, and `[]` is linear.
        activation: `"relu"`, the default, or `"tanh"`, for a built-in network.
        episodes: The training episodes that a fitness is the mean of.
        max_steps: The limit on an episode. By default the environment's own.
        sigma: The first sigma of `toolbox.noise`: a number, or one for each layer by name. By
            default 4 / sqrt(parameters), at most 0.25.
        schedule: `"settling"`, `"adaptive"`, `"annealed"`, `"constant"`, or a function of a
            `Trend`. By default constant in `eaDeepGA`, and settling in the other loops.
        goal: The fitness that the adaptive schedule aims for; by default the environment's
            threshold, where fitness is its plain return.
        scaling: What is done to observations: `"none"`, the default; `"bounds"`, to between -1
            and 1; `"running"`, to mean 0 and variance 1; `"auto"`, running for all but pictures;
            or an (offset, scale) pair.
        seed: Fixes the run. By default one is drawn, and kept as `toolbox.seed`.
        workers: A count, by default the CPUs that the process may use; or an `Executor`, a Dask
            client, or the address of a Dask scheduler.
        engine: `"compiled"`, `"gymnasium"`, or `"auto"` for compiled wherever that is faithful.
        env_kwargs: Arguments for the environment.
        wrappers: What wraps the environment, innermost first: functions, classes, names in
            `gymnasium.wrappers`, or `"module:Name"`.
        dynamics: Your own compiled `Dynamics` for the environment.
        training_steps: A shorter limit on training episodes. Validation and tests play whole ones.
        curriculum: A function from the Logbook so far to the `options` that `reset` is given in
            the next generation's training episodes. Validation and tests get none.
        discount: The discount per step of rewards in training.
        reward_offset: Added to every reward in training, for example to cancel a survival bonus.
        fitness: A function from an `Episode` to one number, or to one for each objective. By
            default the return, or the total of each value of a vector reward.
        objectives: 1 for each objective to raise and -1 for each to lower.
        behaviour: A function from an `Episode` to the numbers that novelty search and
            MAP-Elites compare; by default the last observation.
        validation_episodes: The episodes on which `toolbox.champion` chooses.
        action_mapping: How outputs get inside a Box: `"tanh"`, the default of built-in networks,
            or `"clip"`, the default of your own.
        action_noise: Above 0, actions are sampled, seeded by the episode: this is the temperature
            of a softmax over discrete choices, and the standard deviation of continuous outputs.
        action_mask: Whether only allowed actions are taken. The environment gives its mask in
            `info["action_mask"]`, as an observation's `action_mask`, or from `action_masks()`.
        start: Trained weights to start from: a `state_dict`, a `Policy`, or the path of
            either. A policy brings its network, scaling and action mapping along.
        compact: Whether individuals are `CompactIndividual`s, which hold only seeds.
        device: A torch device for the forward passes, such as `"cuda"`.
        timeout: Seconds after which an episode of the Gymnasium engine counts as hung.

    Raises:
        UsageError: For a setting that cannot work.
    """
    streams = Streams(seed)
    seeds = TrainingSeeds(streams.seed, episodes)
    timeout = None if timeout is None else check_positive("timeout", timeout)
    scoring = Scoring(discount, training_steps, reward_offset, fitness, objectives, behaviour)
    pool = choose_pool(workers)

    trained = open_start(start, network)
    action_mask = action_mask or (isinstance(trained, Policy) and trained.blueprint.action_mask)
    environment = resolve(env, env_kwargs, wrappers, max_steps, action_mask)
    scoring = scoring.for_rewards(environment.reward_parts)
    plan = partial(redesign, trained.blueprint) if isinstance(trained, Policy) else design
    blueprint = plan(
        environment.observation_space,
        environment.action_space,
        network=network,
        hidden=hidden,
        activation=activation,
        action_mapping=action_mapping,
        action_noise=action_noise,
        action_mask=action_mask,
        device=device,
    )
    layout = blueprint.network.layout
    weights, trained_scaling = load_start(trained, blueprint.network)
    statistics = statistics_for(scaling, environment.observation_space, trained_scaling)
    if isinstance(sigma, Mapping):
        spread(sigma, layout)
    noise = Noise(
        min(0.25, 4 / math.sqrt(layout.size)) if sigma is None else sigma,
        schedule,
        environment.threshold if goal is None and scoring.is_plain_return else goal,
    )
    nursery = Nursery(
        blueprint.network, noise, streams, scoring.objectives, weights, statistics.rows, compact
    )

    habits = examine(environment, blueprint, pool, timeout)
    task = Task(habits.applied_to(environment), blueprint, habits, dynamics, scoring.needs_details)
    players = Players(task, engine, pool, timeout)
    evaluator = Evaluator(players, scoring, statistics, seeds, validation_episodes, curriculum)
    return PolicyToolbox(evaluator, nursery)
