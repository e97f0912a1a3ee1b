"""The one generation loop. An algorithm supplies a step; everything else happens here."""

import operator
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Protocol, TypedDict, TypeVar, Unpack, cast, runtime_checkable

from deap_policy.algorithms.checkpoints import Checkpoint
from deap_policy.algorithms.generation import Generation, best_first
from deap_policy.algorithms.hosts import Host, LoopToolbox
from deap_policy.algorithms.interface import Algorithm
from deap_policy.algorithms.records import (
    Table,
    load_logbook_state,
    logbook_state,
    new_logbook,
    record,
)
from deap_policy.algorithms.stopping import StopLike, Verdict, as_stop
from deap_policy.support.deap_types import HallOfFame, Logbook, Member, Row, Statistics, Toolbox
from deap_policy.support.errors import OutOfTime, UsageError, check_count, hint
from deap_policy.support.progress import in_notebook
from deap_policy.support.states import is_individual
from deap_policy.support.storage import PathLike
from deap_policy.weights import Individual, same_weights

M = TypeVar("M", bound=Member)
Callback = Callable[[list[Individual], Logbook], object]

# The best on a few episodes may have been lucky, so this many get to show that a goal was met.
_CONFIRMED_LEADERS = 3


class Controls(TypedDict, total=False):
    """The keyword arguments that every loop takes.

    Attributes:
        stop: A stop condition, a function of (population, logbook), or a list of those.
        callbacks: Functions of (population, logbook), called after every generation. One that has a
            `finish` method of the same form gets that called when the loop ends.
        checkpoint: A file to save the run to, and to resume it from if it is there.
        may_change: Names of your variables or functions whose change should not stop a resume.
    """

    stop: StopLike
    callbacks: Sequence[Callback]
    checkpoint: PathLike | None
    may_change: Collection[str]


@runtime_checkable
class Finishing(Protocol):
    """A callback that has something to do when the loop ends."""

    def finish(self, population: list[Individual], logbook: Logbook) -> None:
        """Take the last population and the Logbook."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a loop, with the `population` and `logbook` of the last whole generation."""

    population: list[Individual]
    logbook: Logbook


def evolve(
    algorithm: Algorithm,
    toolbox: Toolbox,
    ngen: int,
    stats: Statistics | None = None,
    halloffame: HallOfFame | None = None,
    verbose: bool = True,
    **controls: Unpack[Controls],
) -> tuple[list[Individual], Logbook]:
    """Run any `Algorithm`, from its own first population. See `eaSimple` for the arguments."""
    if not isinstance(algorithm, Algorithm):
        raise UsageError(f"Pass an instance of an Algorithm, such as Mine(), not {algorithm!r}.")
    return run_verbosely(
        algorithm.changed(), None, toolbox, ngen, stats, halloffame, verbose, controls
    )


def run_verbosely(
    algorithm: Algorithm,
    population: list[M] | None,
    toolbox: Toolbox,
    ngen: int,
    stats: Statistics | None,
    halloffame: HallOfFame | None,
    verbose: bool,
    controls: Controls,
) -> tuple[list[M], Logbook]:
    """Do what every `ea` function does: run a loop, print its table, and say how it ended."""
    loop = Loop(algorithm, Host(cast("LoopToolbox", toolbox)), stats, halloffame)
    with loop.started(cast("list[Individual] | None", population)):
        evaluation = loop.host.evaluation
        if verbose and evaluation and (notice := evaluation.notice()):
            print(notice)
        loop.run(ngen, controls, Table() if verbose else None)
        loop.confirm()
    if (verbose or loop.logbook.interrupted) and loop.logbook:
        print(closing_line(loop.logbook, loop.logbook.solved))
    return cast("list[M]", loop.population), loop.logbook


def closing_line(logbook: Logbook, solved: bool) -> str:
    """Return the line that says when and why a run ended."""
    when = f"at generation {logbook[-1]['gen']} in {logbook[-1]['seconds']:.2f} seconds"
    return f"{'Solved' if solved else 'Stopped'} {when}: {logbook.stop_reason}."


def size_of(population: object, least: int = 1) -> int:
    """Return the size of a user's population, refusing all but a list of enough individuals."""
    if not (
        isinstance(population, list)
        and len(population) >= least
        and all(map(is_individual, population))
    ):
        raise UsageError(
            f"population must be a list of at least {least} individuals, "
            "such as toolbox.population(n=50)."
        )
    return len(population)


class Loop:
    """One run of an algorithm on a toolbox.

    Attributes:
        population: The latest whole generation.
        logbook: Its rows, and at the end `stop_reason`, `solved` and `interrupted`.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        host: Host,
        stats: Statistics | None = None,
        halloffame: HallOfFame | None = None,
    ) -> None:
        self.algorithm, self.host = algorithm, host
        self._stats, self._halloffame = stats, halloffame
        self.population: list[Individual] = []
        self.logbook = new_logbook(stats)
        if halloffame is not None and getattr(halloffame, "similar", None) is operator.eq:
            halloffame.similar = _alike

    @contextmanager
    def started(self, population: list[Individual] | None = None) -> Iterator[None]:
        """Seed the block, and set up the algorithm. A given population is updated in place."""
        toolbox = self.host.toolbox
        with self.host.seeded():
            self.algorithm.start(toolbox)
            self.host.check_slots(*self.algorithm.SLOTS)
            if noise := self.host.noise:
                noise.usual = self.algorithm.SCHEDULE
                if not any(each.fitness.valid for each in population or ()):
                    noise.restart()
            self.population = population or self.algorithm.first_population(toolbox)
            yield

    def run(
        self, ngen: int, controls: Controls, table: Table | None, must_resume: bool = True
    ) -> None:
        """Run generations until there are `ngen` after the first population, or a stop holds.

        Those of a checkpoint count too. With a table to print the rows, long ones show a bar.
        Unless it `must_resume`, an algorithm whose state cannot be saved runs all the same.
        """
        for name in controls.keys() - (known := Controls.__annotations__).keys():
            raise UsageError(f"The loop has no argument {name!r}.{hint(name, known)}")
        self._stop, logbook = as_stop(controls.get("stop")), self.logbook
        self._callbacks, logbook.goal = as_callbacks(controls.get("callbacks")), self._stop.goal
        rows = check_count("ngen", ngen, 0 if self.population else 1) + bool(self.population)
        with ExitStack() as stack:
            checkpoint = None
            if (path := controls.get("checkpoint")) is not None:
                checkpoint = Checkpoint(
                    path,
                    self.algorithm,
                    self.host,
                    self._callbacks,
                    self._halloffame,
                    logbook,
                    must_resume,
                )
                stack.enter_context(checkpoint.held())
                checkpoint.resume(self.population, controls.get("may_change", ()))
            stack.callback(self._finish)
            if table and logbook:
                table.resume(logbook)
            logbook.stop_reason, self._reached = self._generations(rows, table, checkpoint)

    def confirm(self) -> None:
        """Set `logbook.solved`. Training may be shaped, short or lucky, so it alone cannot tell."""
        goal, evaluation, logbook = self._reached, self.host.evaluation, self.logbook
        logbook.solved = goal is not None
        if goal is None or evaluation is None:
            return
        scores, sign = [], self.population[0].fitness.weights[0]
        for leader in best_first(self.population)[:_CONFIRMED_LEADERS]:
            scores.append(evaluation.confirm(self.host.toolbox.evaluate, leader))
            if (scores[-1] - goal) * sign >= 0:
                return
        best = max(scores, key=lambda score: score * sign)
        logbook.solved = False
        logbook.stop_reason = (
            f"{logbook.stop_reason}, but on new, whole episodes the best gets {best:g}"
        )

    def _generations(
        self, rows: int, table: Table | None, checkpoint: Checkpoint | None
    ) -> Verdict:
        population, logbook, evaluation = self.population, self.logbook, self.host.evaluation
        costs = self._meter()
        whole, recorded = list(population), len(logbook)
        try:
            verdict = self._stop.check(population, logbook) if logbook else None
            while verdict is None and len(logbook) < rows:
                if checkpoint and checkpoint.fault:
                    raise UsageError(f"This run cannot be resumed. {checkpoint.fault}")
                generation = Generation(self.host, len(logbook), table is not None)
                if evaluation:
                    evaluation.begin_generation(logbook)
                population[:] = self._step(generation)
                if self._halloffame is not None:
                    self._halloffame.update(population)
                record(logbook, population, self._stats, generation.columns | costs())
                for callback in self._callbacks:
                    callback(population, logbook)
                    logbook[-1].update(costs())  # A callback may play episodes too.
                whole, recorded = list(population), len(logbook)
                if checkpoint:
                    checkpoint.remember(population)
                if table:
                    table.add(logbook)
                verdict = self._stop.check(population, logbook)
        except (KeyboardInterrupt, OutOfTime) as error:
            population[:] = whole
            load_logbook_state(logbook, logbook_state(logbook, recorded))
            logbook.interrupted = isinstance(error, KeyboardInterrupt)
            verdict = Verdict("it was interrupted" if logbook.interrupted else "the time was up")
            if logbook.interrupted and not in_notebook():  # A script's Ctrl-C is for all of it.
                interrupt = Interrupted()
                interrupt.population, interrupt.logbook = population, logbook
                raise interrupt from None
        if table and logbook:
            table.close(logbook)
        return verdict or Verdict("the limit on generations was reached")

    def _step(self, generation: Generation) -> list[Individual]:
        stepped = self.algorithm.step(generation, list(self.population))
        if not (isinstance(stepped, list) and stepped and all(x.fitness.wvalues for x in stepped)):
            raise UsageError(
                f"The step of {self.algorithm.title()} must return a list of individuals, all "
                "scored by generation.score."
            )
        return stepped

    def _meter(self) -> Callable[[], Row]:
        """Return a function for the steps and seconds so far, those of earlier rows included."""
        previous, evaluation = self.logbook[-1] if self.logbook else {}, self.host.evaluation
        clock_zero = time.perf_counter() - previous.get("seconds", 0)
        step_zero = evaluation.steps - previous.get("steps", 0) if evaluation else 0

        def costs() -> Row:
            steps = {"steps": evaluation.steps - step_zero} if evaluation else {}
            return {**steps, "seconds": time.perf_counter() - clock_zero}

        return costs

    def _finish(self) -> None:
        for callback in self._callbacks:
            if self.logbook and isinstance(callback, Finishing):
                callback.finish(self.population, self.logbook)


def as_callbacks(given: object) -> list[Callback]:
    """Return one callback, a list of them, or None, as a list."""
    callbacks = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    if not all(map(callable, callbacks)):
        raise UsageError("callbacks must be a list of functions of (population, logbook).")
    return cast("list[Callback]", callbacks)


def _alike(a: Member, b: Member) -> bool:
    """Compare as a hall of fame does by default, but also a user's own dicts of tensors."""
    try:
        return bool(a == b)
    except (RuntimeError, ValueError):
        return same_weights(cast("Individual", a), cast("Individual", b))
