"""The default search: CMA-ES that chooses its settings from what its episodes show."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np

from deap_policy.algorithms.automatic.descent import Descent
from deap_policy.algorithms.automatic.effort import Effort, Played
from deap_policy.algorithms.automatic.subspace import Subspace
from deap_policy.algorithms.generation import Generation, best_first
from deap_policy.algorithms.hosts import Evaluation, Host, LoopToolbox
from deap_policy.algorithms.interface import Algorithm, Profile
from deap_policy.support.errors import UsageError, check_memory
from deap_policy.support.gaussian import draw_seed, standard_noise
from deap_policy.support.settings import Setting
from deap_policy.weights import Individual, layout_of, vector_of, with_weights

# The step sizes that race, as spreads of a layer's outputs. Trained weights get a tenth of them.
_SIGMAS = (0.1, 0.4, 1.6)

# While episodes are short, a thrifty generation has up to four times the samples, in about this
# many steps for each weight. A broad first look avoids many poor optima.
_STEPS_PER_WEIGHT, _MOST_WEIGHTS_COUNTED = 250, 50
_MOST_STEPS_PER_SAMPLE = 500

# Scouts are this many times the population, and one in so many of them breeds.
_SCOUTS, _SCOUTS_PER_PARENT = 10, 50

# Episodes this short leave enough samples to fit hidden units from the start.
_SHORT_EPISODE = 200

# Where the reward is for staying up, wide samples end in policies that jerk between the limits of
# their actions, and now and then fall. So they are narrow, and narrower from the first review on.
_WIDEST_FOR_SURVIVAL, _LATER_SHARE = 0.7, 0.55


class _Manner(NamedTuple):
    """How a search spends its steps.

    Attributes:
        population: The default population.
        widest: The limit on the spread of the samples.
        least_gain: The share of all progress so far that counts as more progress.
        patience: The stalls in a row before a restart.
        most_boosts: How often stalls may raise the population, by half each time.
        most_episodes: The most that a sample plays before any boost, as a multiple of the least.
        scouting: The generations of a genetic algorithm that choose where a descent starts.
    """

    population: int
    widest: float
    least_gain: float
    patience: int
    most_boosts: int
    most_episodes: int
    scouting: int


_THRIFTY = _Manner(16, 3.0, 0.03, 2, 3, 8, 0)
_LAVISH = _Manner(96, 1.5, 0.0, 5, 2, 4, 60)


class AutoSearch(Algorithm):
    """CMA-ES that chooses its step size, episodes, population and network size as it goes.

        generation 0: see how long episodes last, and set a horizon for training
        generation 1: look for a survival bonus; race three step sizes, and keep the best
        then: sample, score and learn, on more episodes while luck decides the ranking
        now and then: play the centre against an earlier one
            without progress: lengthen the horizon, or else raise the population and grow
            without progress for long: start again

    Unless it is `thrifty`, each start comes from a short genetic algorithm instead, and a stall
    narrows the samples.

    It calls the slots `individual`, `map`, `evaluate` and `next_episodes`, as `make_toolbox`
    fills them.
    """

    population: Annotated[
        int | None, Setting("The fewest samples in a generation.", (8, 256), least=4)
    ] = None
    sigma: Annotated[
        float | None,
        Setting("The first spread of a layer's outputs; by default raced.", (0.03, 3), least=1e-9),
    ] = None
    grows: Annotated[
        bool | None, Setting("Whether the default network starts as a linear policy.")
    ] = None
    thrifty: Annotated[
        bool | None, Setting("Whether steps are saved; by default unless episodes are cheap.")
    ] = None

    def completed(self, profile: Profile) -> Self:
        """Save steps unless episodes are cheap."""
        chosen = self.filled(thrifty=self.grows or not profile.is_cheap)
        grows = profile.may_grow and chosen.thrifty
        if self.grows and not grows:
            raise UsageError("Only the default network grows, in a thrifty search: drop grows.")
        return chosen.filled(population=chosen._manner.population, grows=grows)

    def start(self, toolbox: LoopToolbox) -> None:
        """Begin the first descent."""
        evaluation, self.template = _evaluation_of(Host(toolbox)), toolbox.noise.centre
        bytes_needed = 512 * self._least_samples * layout_of(self.template).size
        check_memory(f"A population of {self._least_samples:,}", bytes_needed, "make it smaller")
        self.effort = Effort(evaluation.episodes, evaluation.episode_steps)
        scale = 1.0 if toolbox.starting_point is None else 0.1
        self.sigmas = [self.sigma] if self.sigma else [scale * sigma for sigma in _SIGMAS]
        self.boosts = self.restarts = 0
        self.scouting = self._manner.scouting
        self._descend(toolbox, self.sigmas[len(self.sigmas) // 2])

    def first_population(self, toolbox: LoopToolbox) -> list[Individual]:
        """Return none, as generation 0 is sampled like any other."""
        return []

    def step(self, generation: Generation, population: list[Individual]) -> list[Individual]:
        """Sample, score and learn."""
        self._next_episodes(generation)
        if self.scouting:
            return self._scout(generation, population)
        if generation.number < 2:
            return (self._race if generation.number else self._look)(generation).individuals
        if self.descent.is_due:
            self._review(generation)
            self._next_episodes(generation)
            if self.scouting:
                return self._scout(generation, [])
        descent, effort = self.descent, self.effort
        # Pairs save steps but shrink the step size, which a search for balance cannot afford.
        points = descent.sample(self._samples(), self._manner is _THRIFTY and not effort.bonus)
        played = self._generate(
            generation, self.descent.space.weights(points), effort.episodes_in(generation.number)
        )
        order = np.argsort(-effort.merits(played), kind="stable")
        descent.learn(points[order], int(played.lengths.sum()))
        effort.follow_noise(played.returns, self._most_episodes())
        if effort.bonus and effort.share_cut(played.lengths) > 0.9:
            effort.lengthen()
        return played.individuals

    def leaders(
        self, toolbox: LoopToolbox, population: Sequence[Individual]
    ) -> Iterator[Individual]:
        """Put the centre and its recent average first, in the order of the last review."""
        centres = [self.descent.centre, self.descent.average]
        for weights in reversed(centres) if self.descent.leads_with_average else centres:
            yield with_weights(self.template, weights)
        yield from best_first(population)

    @property
    def _manner(self) -> _Manner:
        return _LAVISH if self.thrifty is False else _THRIFTY

    @property
    def _least_samples(self) -> int:
        return self.population or self._manner.population

    def _samples(self) -> int:
        count: float = self._least_samples
        if self._manner is _THRIFTY:
            steps = _STEPS_PER_WEIGHT * min(self.descent.space.size, _MOST_WEIGHTS_COUNTED)
            count = min(4 * count, max(count, steps / (self.effort.length * self.effort.episodes)))
        return int(count * 1.5**self.boosts)

    def _most_episodes(self) -> float:
        most: float = self._manner.most_episodes * self.effort.least_episodes
        if self._manner is _THRIFTY:
            most = min(most, _MOST_STEPS_PER_SAMPLE / self.effort.length)
        return most * 1.5**self.boosts

    def _descend(self, toolbox: LoopToolbox, sigma: float, first: Individual | None = None) -> None:
        first, layout = first or toolbox.starting_point, layout_of(self.template)
        weights = vector_of(first or toolbox.individual())
        if first is None and list(layout.layers) == ["0"]:
            weights = np.zeros_like(weights)  # A linear policy has no symmetry to break.
        space = Subspace(layout, weights, bool(self.grows))
        widest = _WIDEST_FOR_SURVIVAL if self.effort.bonus else self._manner.widest
        self.descent = Descent(space, sigma, max(widest, self.sigma or 0))
        if space.can_grow and self.effort.limit <= _SHORT_EPISODE:
            self.descent.grow()

    def _scout(self, generation: Generation, earlier: list[Individual]) -> list[Individual]:
        """Mutate the best few of very many. That finds better basins than a Gaussian does."""
        toolbox, count = generation.toolbox, _SCOUTS * self._least_samples
        sigma, spreads = self.sigmas[len(self.sigmas) // 2], self.descent.space.spreads
        if parents := best_first(earlier)[: max(2, count // _SCOUTS_PER_PARENT)]:
            rows = np.resize([vector_of(each) for each in parents], (count, len(spreads)))
            mutants = rows[len(parents) :]
            mutants += (
                sigma * spreads * standard_noise(mutants.size, draw_seed()).reshape(mutants.shape)
            )
        else:
            rows = np.array([vector_of(toolbox.individual()) for _ in range(count)])
        scouts = self._generate(generation, rows, self.effort.least_episodes).individuals
        self.scouting -= 1
        self._descend(toolbox, sigma, best_first(scouts)[0])
        return scouts

    def _look(self, generation: Generation) -> Played:
        """Play a few untrained policies, which also gives observations their first scaling."""
        points = self.descent.gaussian.sample(max(2, self._least_samples // 4))
        played = self._generate(
            generation, self.descent.space.weights(points), self.effort.least_episodes
        )
        self.effort.shorten(played)
        return played

    def _race(self, generation: Generation) -> Played:
        """Try the same directions at each step size, and go on with that of the best quarter."""
        descent, effort = self.descent, self.effort
        effort.find_bonus(self._play(generation, [descent.centre], episodes=4, horizon=1))
        steps = descent.gaussian.sample(self._least_samples // 2) / descent.gaussian.sigma
        points = np.vstack([sigma * steps for sigma in self.sigmas])
        played = self._generate(
            generation, self.descent.space.weights(points), effort.least_episodes
        )
        merits = np.sort(effort.merits(played).reshape(len(self.sigmas), -1))
        best = merits[:, -max(1, len(steps) // 4) :].mean(1).tolist()
        _, sigma = max(zip(best, self.sigmas, strict=True))
        place = self.sigmas.index(sigma)
        self.sigmas = self.sigmas[place:] + self.sigmas[:place]  # Restarts take the others in turn.
        self._descend(generation.toolbox, sigma)
        return played

    def _review(self, generation: Generation) -> None:
        """Play the centre and its average against the anchor, and act on the outcome."""
        descent, effort = self.descent, self.effort
        episodes = max(6, self._samples() * round(effort.episodes) // 4)
        rivals = [descent.anchor, descent.centre, descent.average]
        played = self._play(generation, rivals, episodes, horizon=None)
        fitness: list[float] = played.fitness.tolist()
        descent.waited, descent.leads_with_average = 0, fitness[2] > fitness[1]
        leader = 1 + descent.leads_with_average
        if not math.isfinite(fitness[0]):  # The anchor has failed an episode.
            descent.advance()
            return
        if descent.floor is None:
            descent.floor = fitness[0]
            descent.widest *= _LATER_SHARE if effort.bonus else 1
        gain, differences = fitness[leader] - fitness[0], played.returns[leader] - played.returns[0]
        error = float(differences.std()) / math.sqrt(episodes - 1)
        enough = self._manner.least_gain * abs(fitness[leader] - descent.floor)
        if is_cramped := effort.is_cramped(played.lengths[leader], is_slow=gain <= 4 * enough):
            effort.lengthen()
        if gain > max(error, enough):
            descent.advance()
        elif not is_cramped:
            self._escalate(generation.toolbox, is_certain=gain + error <= enough)

    def _escalate(self, toolbox: LoopToolbox, is_certain: bool) -> None:
        descent, manner = self.descent, self._manner
        descent.stalls += 1
        self.boosts = min(manner.most_boosts, self.boosts + 1)
        is_spent = descent.stalls >= manner.patience and descent.idle_steps > descent.busy_steps
        if is_spent and descent.space.units != 0:  # A linear policy first gets to grow.
            self.restarts += 1
            self.boosts = min(manner.most_boosts, self.restarts)
            self.effort.episodes = self.effort.least_episodes
            self.scouting = manner.scouting * (1 + self.restarts)
            self._descend(toolbox, self.sigmas[self.restarts % len(self.sigmas)])
        elif descent.space.can_grow and (is_certain or descent.stalls > 1):
            descent.grow()
        elif manner is _LAVISH:  # Noise keeps CMA-ES's own step size too large for the last gains.
            descent.widest = descent.gaussian.spread / 2

    def _next_episodes(self, generation: Generation) -> None:
        evaluation = _evaluation_of(generation.host)
        old = evaluation.scaling
        generation.host.next_episodes()
        # As a policy learns to stay up its observations narrow, and scaling them up would raise
        # its gain until it falls. Elsewhere that drift helps a search out of poor optima.
        if self.grows and self.effort.bonus and old.size:
            self.descent.follow_scaling(old, evaluation.scaling)

    def _generate(self, generation: Generation, rows: np.ndarray, episodes: int) -> Played:
        """Play the generation's own samples."""
        descent, effort = self.descent, self.effort
        played = self._play(generation, rows, episodes, effort.horizon)
        effort.length = max(1.0, float(played.lengths.mean()))
        generation.log(evals=len(rows), sigma=descent.gaussian.spread, episodes=episodes)
        generation.log(horizon=effort.horizon or effort.limit, weights=descent.space.size)
        generation.log(restarts=self.restarts)
        return played

    def _play(
        self, generation: Generation, rows: Iterable[np.ndarray], episodes: int, horizon: int | None
    ) -> Played:
        individuals = [with_weights(self.template, row) for row in rows]
        evaluation = _evaluation_of(generation.host)
        with evaluation.training_on(episodes, horizon):
            generation.score(individuals, resample=False)
        records = evaluation.latest
        if records is None or len(records.returns) != len(individuals):
            raise UsageError("auto needs the toolbox's own map and evaluate: use cma-es for yours.")
        fitness = np.array([each.fitness.wvalues[0] for each in individuals])
        return Played(individuals, fitness, records.returns, records.steps)


def _evaluation_of(host: Host) -> Evaluation:
    if host.evaluation is None:
        raise UsageError("auto needs a toolbox from make_toolbox: use cma-es for another.")
    return host.evaluation
