"""The one generation loop. An algorithm supplies a step; everything else happens here."""

import operator
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypedDict

from deap_policy.algorithms.checkpoints import Checkpoint, operator_settings, stateful_parts
from deap_policy.algorithms.generation import Generation
from deap_policy.algorithms.records import load_logbook_state, logbook_state, new_logbook, record
from deap_policy.algorithms.stopping import Verdict, as_stop
from deap_policy.support.errors import UsageError, hint
from deap_policy.support.progress import in_notebook
from deap_policy.support.storage import PathLike, exclusive
from deap_policy.weights import same_weights

Population = list[Any]
Result = tuple[Population, Any]

# A step returns the next, scored population. It leaves the one that it is given unchanged, except
# that generation 0 scores it.
Step = Callable[[Generation, Population], Population]


class Controls(TypedDict, total=False):
    """The keyword arguments that every loop takes.

    Attributes:
        stop: A stop condition, a function of (population, logbook), or a list of those.
        callbacks: Functions of (population, logbook), called after every generation. One that has a
            `finish` method of the same form gets that called when the loop ends.
        checkpoint: A file to save the run to, and to resume it from if it is there.
    """

    stop: Any
    callbacks: Sequence[Callable[[Population, Any], Any]]
    checkpoint: PathLike | None


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a loop, with the `population` and `logbook` of the last whole generation."""

    population: Population
    logbook: Any


def evolve(
    step: Step,
    population: Population,
    toolbox: Any,
    rows: int,
    stats: Any,
    halloffame: Any,
    verbose: bool,
    controls: Controls,
    **algorithm: Any,
) -> Result:
    """Run generations until the Logbook has `rows` rows, or a stop condition holds.

    Args:
        step: The algorithm.
        population: The first population, which is updated in place. It is empty for a strategy.
        toolbox: The toolbox.
        rows: The total, with any generations of a checkpoint counted.
        stats: A user's DEAP statistics, or None.
        halloffame: A DEAP hall of fame, or None.
        verbose: Whether to print the table and show progress.
        controls: See `Controls`.
        **algorithm: The algorithm's name and arguments, which a resumed run must repeat. Those
            with a `state_dict` are saved instead. The Logbook's sigma is `float(noise)`.

    Returns:
        The population and the Logbook, with its attributes `goal`, `stop_reason`, `solved` and
        `interrupted`.
    """
    stop, callbacks = as_stop(controls.get("stop")), _checked_callbacks(controls)
    logbook = new_logbook(stats)
    logbook.goal, logbook.stop_reason, logbook.solved = stop.goal, None, False
    logbook.interrupted = False
    evaluator, checkpoint, verdict = getattr(toolbox, "evaluator", None), None, None
    noise = algorithm.pop("noise", None)
    if getattr(halloffame, "similar", None) is operator.eq:
        halloffame.similar = _alike
    if verbose and getattr(toolbox, "notice", None):
        print(toolbox.notice)

    with ExitStack() as stack:
        if (path := controls.get("checkpoint")) is not None:
            settings = {k: v for k, v in algorithm.items() if not hasattr(v, "state_dict")}
            settings |= {"population": len(population), **getattr(toolbox, "settings", {})}
            settings |= operator_settings(toolbox)
            parts = stateful_parts(algorithm | vars(toolbox), callbacks)
            checkpoint = Checkpoint(path, settings, parts, logbook, halloffame)
            stack.enter_context(_saving(checkpoint))
            if resumed := checkpoint.resume(lambda: (population or toolbox.generate())[0]):
                population[:] = resumed
                verdict = stop.check(population, logbook)
                if verbose:
                    _print_header_and_last_row(logbook)

        stack.callback(_finish, callbacks, population, logbook)

        previous = logbook[-1] if logbook else {}
        clock_zero = time.perf_counter() - previous.get("seconds", 0)
        step_zero = evaluator.steps - previous.get("steps", 0) if evaluator else 0

        def costs() -> dict[str, float]:
            steps = {"steps": evaluator.steps - step_zero} if evaluator else {}
            return {**steps, "seconds": time.perf_counter() - clock_zero}

        whole, recorded = list(population), len(logbook)
        try:
            while verdict is None and len(logbook) < rows:
                generation = Generation(toolbox, len(logbook), verbose)
                columns = {} if noise is None else {"sigma": float(noise)}
                population[:] = step(generation, population)
                if halloffame is not None:
                    halloffame.update(population)
                columns |= {"gen": generation.number, "evals": generation.evals}
                record(logbook, population, stats, **columns, **costs())
                if verbose:
                    print(logbook.stream, flush=True)
                whole, recorded = list(population), len(logbook)
                for callback in callbacks:
                    callback(population, logbook)
                    logbook[-1].update(costs())  # A callback may play episodes too.
                verdict = stop.check(population, logbook)
                if checkpoint:
                    checkpoint.remember(population)
        except KeyboardInterrupt:
            population[:] = whole
            load_logbook_state(logbook, logbook_state(logbook, recorded))
            verdict, logbook.interrupted = Verdict("it was interrupted"), True
            if not in_notebook():  # In a script, Ctrl-C is meant for the whole program.
                interrupt = Interrupted()
                interrupt.population, interrupt.logbook = population, logbook
                raise interrupt from None
            verbose = True

    logbook.stop_reason, logbook.solved = verdict or Verdict("the limit on generations was reached")
    if verbose and logbook:
        outcome, last = "Solved" if logbook.solved else "Stopped", logbook[-1]
        when = f"at generation {last['gen']} in {last['seconds']:.2f} seconds"
        print(f"{outcome} {when}: {logbook.stop_reason}.")
    return population, logbook


def _alike(a: Any, b: Any) -> bool:
    """Compare as a hall of fame does by default, but also a user's own dicts of tensors."""
    try:
        return bool(a == b)
    except (RuntimeError, ValueError):
        return same_weights(a, b)


def _finish(callbacks: list[Any], population: Population, logbook: Any) -> None:
    for callback in callbacks:
        if logbook and hasattr(callback, "finish"):
            callback.finish(population, logbook)


def _checked_callbacks(controls: Controls) -> list[Any]:
    known = Controls.__annotations__
    for name in controls.keys() - known.keys():
        raise UsageError(f"The loop has no argument {name!r}.{hint(name, known)}")
    callbacks: Any = controls.get("callbacks") or []
    callbacks = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
    if not all(map(callable, callbacks)):
        raise UsageError("callbacks must be a list of functions of (population, logbook).")
    return callbacks


@contextmanager
def _saving(checkpoint: Checkpoint) -> Iterator[None]:
    """Hold the checkpoint's lock, and write it however the block ends, SIGTERM included."""

    def leave(number: int, _: Any) -> None:
        raise SystemExit(128 + number)

    path = checkpoint.path
    with exclusive(path.with_name(f".{path.name}.lock"), path), ExitStack() as stack:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, leave))
        stack.callback(checkpoint.write)
        yield


def _print_header_and_last_row(logbook: Any) -> None:
    lines = logbook.stream.split("\n")
    print(f"Resuming after generation {logbook[-1]['gen']}.")
    print("\n".join([*lines[: -len(logbook)], lines[-1]]))
