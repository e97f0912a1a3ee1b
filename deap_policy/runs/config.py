"""The one typed description of a run: the source of flags, `config.toml` and presets."""

import tomllib
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import tyro

Algorithm = Literal[
    "deep-ga",
    "simple",
    "cross-entropy",
    "novelty",
    "differential",
    "cma-es",
    "sep-cma-es",
    "openai-es",
    "pgpe",
    "ars",
    "random",
]


def _parse_keywords(words: list[str]) -> dict[str, Any]:
    keywords = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals:
            raise ValueError(f"write NAME=VALUE, not {word}")
        try:
            literal = value.lower() if value in ("True", "False") else value
            keywords[name] = tomllib.loads(f"value = {literal}")["value"]
        except tomllib.TOMLDecodeError:
            keywords[name] = value
    return keywords


_KEYWORDS = tyro.constructors.PrimitiveConstructorSpec(
    nargs="*",
    metavar="[NAME=VALUE ...]",
    instance_from_str=_parse_keywords,
    is_instance=lambda value: isinstance(value, dict),
    str_from_instance=lambda keywords: [f"{name}={value!r}" for name, value in keywords.items()],
)


@dataclass(frozen=True)
class Config:
    """The settings of a run. Those left as None get a default for the algorithm and environment."""

    env: str = ""
    """A Gymnasium id, or module:Id to import the module first."""
    env_kwargs: Annotated[dict[str, Any], _KEYWORDS] = field(default_factory=dict)
    """Arguments for the environment."""
    max_steps: int | None = None
    """The limit on an episode; by default the environment's own."""

    network: Literal["mlp", "gru", "lstm", "cnn", "cnn-such"] | None = None
    """The kind of network; by default a CNN for pictures and an MLP for all else."""
    hidden: tuple[int, ...] | None = None
    """The hidden widths. With none, the policy is linear."""
    activation: Literal["relu", "tanh"] | None = None
    """The activation of hidden layers."""
    scaling: Literal["none", "bounds", "running"] | None = None
    """Observation scaling: by the space's bounds, or by running mean and variance."""
    action_mapping: Literal["tanh", "clip"] | None = None
    """How outputs get inside the bounds of continuous actions."""
    action_noise: float = 0.0
    """Above 0, actions are sampled: a softmax temperature, or a standard deviation."""
    start: str | None = None
    """A policy file to start from."""

    algorithm: Algorithm | None = None
    """The search algorithm."""
    population: int | None = None
    """Individuals in a generation."""
    sigma: float | None = None
    """The first standard deviation of the noise."""
    schedule: Literal["adaptive", "annealed", "constant"] | None = None
    """How sigma changes (genetic algorithms)."""
    anneal_rate: float | None = None
    """The factor on sigma for each generation of the annealed schedule."""
    parents: int | None = None
    """How many of the best breed (deep-ga, novelty, cross-entropy), or directions count (ars)."""
    cxpb: float | None = None
    """The probability of crossover (simple, cross-entropy)."""
    mutpb: float | None = None
    """The probability of mutation (simple, cross-entropy)."""
    around_centre: bool | None = None
    """Draw the first population round a random centre, and mutate by drawing one layer anew round
    the centre, as the article does (cross-entropy)."""
    candidates: int | None = None
    """How many compete to be the elite (deep-ga, novelty)."""
    elite_episodes: int | None = None
    """The extra episodes that each of them plays (deep-ga, novelty)."""
    compact: bool | None = None
    """Store individuals as seeds, for large networks (deep-ga, novelty, random)."""
    neighbours: int | None = None
    """The nearest behaviours that novelty is measured against (novelty)."""
    reward_weight: float | None = None
    """From 0 for novelty alone to 1 for reward alone (novelty)."""
    learning_rate: float | None = None
    """The step size (openai-es, ars), or ClipUp's maximum speed (pgpe)."""
    difference_scale: float | None = None
    """The factor F on the difference of two individuals (differential)."""
    crossover_rate: float | None = None
    """The share CR of weights that a trial takes from the donor (differential)."""

    episodes: int | None = None
    """The training episodes that a fitness is the mean of."""
    training_steps: int | None = None
    """A shorter limit on training episodes. Validation and tests play whole ones."""
    discount: float = 1.0
    """The discount per step of rewards in training."""
    reward_offset: float = 0.0
    """Added to every reward in training, for example -1 to cancel a survival bonus."""
    validation_episodes: int | None = None
    """The episodes on which the saved policy is chosen."""
    finalists: int | None = None
    """How many of the last generation's best are validated at the end."""
    test_episodes: int | None = None
    """The episodes on which the saved policy is reported."""

    generations: int | None = None
    """DEAP's ngen: genetic algorithms run generation 0 and this many more, strategies this many."""
    goal: float | None = None
    """The return that solves the task; by default the environment's threshold."""
    stop_when_solved: bool = True
    """Stop once a policy is clearly past the goal on validation episodes."""
    stop_average: float | None = None
    """Stop at this average fitness."""
    stop_best: float | None = None
    """Stop at this best fitness."""
    stop_patience: int | None = None
    """Stop after this many generations without a new best fitness."""
    stop_steps: float | None = None
    """Stop after this many environment steps."""
    stop_seconds: float | None = None
    """Stop after this many seconds."""

    seed: int | None = None
    """Fixes the run. By default one is drawn and recorded."""
    engine: Literal["auto", "compiled", "gymnasium"] = "auto"
    """Where episodes are played."""
    workers: int | str | None = None
    """A count, by default all CPUs, or the address of a Dask scheduler."""
    device: str | None = None
    """A torch device for the forward passes, such as cuda."""
    timeout: float | None = None
    """Seconds after which an episode counts as hung."""
    tensorboard: bool = False
    """Write TensorBoard events into the run directory."""

    own_code: tyro.conf.Suppress[tuple[str, ...]] = ()
    """The arguments of make_toolbox that a script supplied, and that no file can."""


# A resumed run may change these. They decide where it ends and how fast it goes, not its course.
MAY_CHANGE = {
    "generations",
    "goal",
    "finalists",
    "test_episodes",
    "workers",
    "timeout",
    "tensorboard",
}
MAY_CHANGE |= {name for name in vars(Config()) if name.startswith("stop_")}
