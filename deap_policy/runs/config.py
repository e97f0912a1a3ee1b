"""The one typed description of a run: the source of flags, `config.toml` and presets."""

import functools
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias, TypeVar

import tyro

from deap_policy.algorithms.registry import BUILT_IN
from deap_policy.support.settings import Setting, declared

if TYPE_CHECKING:
    from deap_policy.algorithms.interface import Algorithm

    # A name, an `Algorithm` or its class, or the class of a strategy.
    AlgorithmChoice: TypeAlias = str | Algorithm | Callable[..., object]
else:
    AlgorithmChoice = object  # `--help` must not wait for the algorithms to be imported.

T = TypeVar("T")

# A resumed run may change these. They decide where it ends and how fast it goes, not its course.
Changeable = Annotated[T, Setting(may_change=True)]


def _parse_keywords(words: list[str]) -> dict[str, object]:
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
Keywords = Annotated[dict[str, object], _KEYWORDS]

_NAME = tyro.constructors.PrimitiveConstructorSpec(
    nargs=1,
    metavar=f"{{{','.join(BUILT_IN)}}}",
    instance_from_str=lambda words: words[0],
    is_instance=lambda value: True,
    str_from_instance=lambda value: [str(value)],
)


def _taking_settings(kind: type[T]) -> type[T]:
    """Let a dataclass take an algorithm's settings as keywords too, into its field `settings`."""
    plain, own = kind.__init__, {each.name for each in fields(kind)}  # type: ignore[arg-type]

    @functools.wraps(plain)
    def initialise(self: T, *arguments: object, **values: object) -> None:
        settings = dict(values.pop("settings", ()))  # type: ignore[call-overload]
        settings |= {name: values.pop(name) for name in list(values) if name not in own}
        plain(
            self,
            *arguments,
            **values,
            settings={k: v for k, v in settings.items() if v is not None},
        )  # type: ignore[call-arg]

    kind.__init__ = initialise  # type: ignore[method-assign,assignment]
    return kind


@_taking_settings
@dataclass(frozen=True)
class Config:
    """The settings of a run. Those left as None get a default for the algorithm and environment.

    The algorithm's own settings go into `settings`, or stand beside the others as keywords:
    `Config(algorithm="ars", sigma=0.1)` is `Config(algorithm="ars", settings={"sigma": 0.1})`.
    """

    env: str = ""
    """A Gymnasium id, or module:Id to import the module first."""
    env_kwargs: Keywords = field(default_factory=dict)
    """Arguments for the environment."""
    max_steps: int | None = None
    """The limit on an episode; by default the environment's own."""
    wrappers: tuple[str, ...] = ()
    """What wraps the environment, innermost first: names in gymnasium.wrappers, or module:Name."""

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
    action_mask: bool = False
    """Take only the actions that the environment's mask allows."""
    start: str | None = None
    """A policy file to start from."""

    algorithm: Annotated[AlgorithmChoice | None, _NAME] = None
    """The search algorithm. Each has flags of its own, such as --population and --sigma, which
    --algorithm NAME --help lists."""
    settings: tyro.conf.Suppress[Mapping[str, object]] = field(default_factory=dict)
    """The algorithm's settings, by name."""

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
    finalists: Changeable[int | None] = None
    """How many of the last generation's best are validated at the end."""
    test_episodes: Changeable[int | None] = None
    """The episodes on which the saved policy is reported."""

    generations: Changeable[int | None] = None
    """DEAP's ngen: genetic algorithms run generation 0 and this many more, the others this many."""
    goal: Changeable[float | None] = None
    """The return that solves the task; by default the environment's threshold."""
    stop_when_solved: Changeable[bool] = True
    """Stop once a policy is clearly past the goal on validation episodes."""
    stop_average: Changeable[float | None] = None
    """Stop at this average fitness."""
    stop_best: Changeable[float | None] = None
    """Stop at this best fitness."""
    stop_patience: Changeable[int | None] = None
    """Stop after this many generations without a new best fitness."""
    stop_steps: Changeable[float | None] = None
    """Stop after this many environment steps."""
    stop_seconds: Changeable[float | None] = None
    """End after this many seconds, the final validation and the test included."""

    seed: int | None = None
    """Fixes the run. By default one is drawn and recorded."""
    engine: Literal["auto", "compiled", "gymnasium"] = "auto"
    """Where episodes are played."""
    workers: Changeable[int | str | None] = None
    """A count, by default all CPUs, or the address of a Dask scheduler."""
    device: str | None = None
    """A torch device for the forward passes, such as cuda."""
    timeout: Changeable[float | None] = None
    """Seconds after which an episode counts as hung."""
    may_change: Changeable[tuple[str, ...]] = ()
    """Names of your variables or functions whose change should not stop a resume."""
    table: Changeable[Literal["progress", "generations"]] = "progress"
    """What is printed: the run's progress in a limited number of rows, or every generation."""
    tensorboard: Changeable[bool] = False
    """Write TensorBoard events into the run directory."""

    own_code: tyro.conf.Suppress[tuple[str, ...]] = ()
    """The arguments of make_toolbox that a script supplied, and that no file can."""

    def flat(self) -> dict[str, object]:
        """Return every setting by name, the algorithm's among them, as a file has them."""
        values = {name: getattr(self, name) for name in declared(Config) if name != "settings"}
        return values | dict(self.settings)

    def checked(self) -> "Config":
        """Return the config with its own values in their declared types."""
        values = {k: v.checked(k, getattr(self, k)) for k, v in declared(Config).items()}
        return Config(**values)  # type: ignore[arg-type]

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            from deap_policy.algorithms.choice import settings_of

            if name.startswith("_") or name == "settings":
                raise AttributeError(name)
            if name not in self.settings and name not in settings_of():
                raise AttributeError(f"There is no setting {name!r}.")
            return self.settings.get(name)


MAY_CHANGE = {name for name, each in declared(Config).items() if each.about.may_change}
