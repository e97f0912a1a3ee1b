"""`train`: a configured run, from its opening lines to its directory of results."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

from deap_policy.algorithms.generation import best_first
from deap_policy.algorithms.hosts import Host
from deap_policy.algorithms.loop import Callback, Controls, Loop, as_callbacks, closing_line
from deap_policy.algorithms.records import Table
from deap_policy.algorithms.sets.interface import SetAlgorithm
from deap_policy.algorithms.stopping import (
    Stop,
    stop_after_seconds,
    stop_after_steps,
    stop_at_average,
    stop_at_best,
    stop_without_improvement,
)
from deap_policy.evaluation.scoring import Score
from deap_policy.reports.logbooks import LogbookWriter, load_logbook, save_logbook
from deap_policy.reports.watching import TensorBoardWriter
from deap_policy.runs.budget import Timekeeper
from deap_policy.runs.config import Config
from deap_policy.runs.defaults import generations_of
from deap_policy.runs.directory import RunDirectory
from deap_policy.runs.keeper import Keeper
from deap_policy.runs.planning import make_plan
from deap_policy.runs.progress import ProgressTable
from deap_policy.runs.saved import command_to_resume
from deap_policy.runs.sets import Outcome, conclude_set, describe_set
from deap_policy.runs.summary import Summary, versions, write_summary
from deap_policy.support.deap_types import Logbook, Member, Slot
from deap_policy.support.errors import UsageError
from deap_policy.support.signals import terminating_gently
from deap_policy.support.storage import PathLike

_CONVINCING_EPISODES = 5


def train(
    config: Config,
    out: PathLike | None = None,
    *,
    resume: bool = True,
    verbose: bool = True,
    callbacks: Sequence[Callback] = (),
    operators: Mapping[str, Slot] | None = None,
    **own: object,
) -> Summary:
    """Run a config, and write its run directory.

    Args:
        config: The settings.
        out: The directory; by default a new one under `runs`.
        resume: Whether a run of the same settings that is already in `out` is continued. Any other
            run there is refused.
        verbose: Whether to print the opening lines, the table and the result.
        callbacks: Functions of (population, logbook), called after each generation's validation.
        operators: Functions to register in the toolbox, by slot, such as `{"mutate": mine}`.
        **own: Arguments of `make_toolbox` that no file can hold, such as `env=MyEnv` or
            `network=MyModule()`. Such a run is resumed by making this call again.

    Returns:
        The contents of `summary.json`, and the run's `directory`.
    """
    run = Run(config, out, own | {"callbacks": callbacks, "operators": operators}, resume)
    return run.carry_out(verbose)


class Run:
    """A plan, its directory, and the keeper of its best policy."""

    def __init__(
        self, config: Config, out: PathLike | None, own: Mapping[str, object], resume: bool = True
    ) -> None:
        directory, self._resume = None if out is None else RunDirectory(out), resume
        if directory is not None and not resume:
            directory.check_claim(config, resume)
        self._began = time.perf_counter()
        plan = make_plan(config, directory, own)
        self._affordable = plan.affordable_episodes
        self._timekeeper: Timekeeper | None = None
        self.config, self.toolbox, self.algorithm = plan.config, plan.toolbox, plan.algorithm
        config = self.config
        self.goal = self.toolbox.environment.threshold if config.goal is None else config.goal
        # One good policy does not finish a set, unless the user has named it as the goal.
        self._makes_set = isinstance(self.algorithm, SetAlgorithm)
        stops = config.stop_when_solved and not (self._makes_set and config.goal is None)
        self.keeper = Keeper(self.toolbox, self.algorithm, self.goal if stops else None)
        self._stops = [*_stops_for(config), self.keeper.stop()]
        self._callbacks = as_callbacks(own.get("callbacks"))
        self._out = directory

    def carry_out(self, verbose: bool, concludes: bool = True) -> Summary:
        """Search, then choose, save and test a policy. Whatever breaks in, the best is saved."""
        config, loop = self.config, Loop(self.algorithm, Host(self.toolbox))
        say: Callable[[str], object] = (lambda text: print(text, flush=True)) if verbose else str
        with ExitStack() as stack:
            stack.callback(self.toolbox.close)
            stack.enter_context(terminating_gently())
            stack.enter_context(loop.started())
            directory = self.directory = self._out or RunDirectory.new(config)
            stack.enter_context(
                directory.claimed(config, self._resume, self.algorithm.changeable())
            )
            say(self._opening())
            try:
                self._search(loop, verbose)
                summary = self._conclude(loop, say) if concludes else directory.read_summary()
            except BaseException as error:
                is_unfinished = directory.checkpoint.exists() and not directory.summary.exists()
                if is_unfinished and self.keeper.best is not None:
                    self.toolbox.policy(self.keeper.best).save(directory.policy)
                if isinstance(error, KeyboardInterrupt | SystemExit):
                    print(f"Interrupted. To continue: {command_to_resume(config, directory.path)}")
                raise
        summary["directory"] = directory.path
        return summary

    def _opening(self) -> str:
        size = f", population {self.algorithm.population}" if self.algorithm.population else ""
        lines = self.toolbox.description | {
            "algorithm": f"{self.config.algorithm}{size}, episodes {self.toolbox.episodes}",
            "goal": "none" if self.goal is None else f"a return of {self.goal:g}",
            "directory": str(self.directory.path),
        }
        if self._affordable is not None:
            time_for = f"time for about {float(f'{self._affordable:.2g}'):,g} whole episodes"
            lines["budget"] = f"{self.config.stop_seconds:g} seconds: {time_for}"
        return "".join(f"{name:<12} {text}\n" for name, text in lines.items())

    def _search(self, loop: Loop, verbose: bool) -> None:
        config, directory = self.config, self.directory
        callbacks: list[Callback] = [self.keeper, *self._callbacks, _Progress(directory)]
        if config.tensorboard:
            callbacks.append(TensorBoardWriter(directory.path / "tensorboard"))
        if config.stop_seconds is not None:
            earlier = (
                load_logbook(directory.logbook)
                if directory.checkpoint.exists() and directory.logbook.exists()
                else []
            )
            spent = time.perf_counter() - self._began + (earlier[-1]["seconds"] if earlier else 0)
            self._timekeeper = Timekeeper(
                self.toolbox, config, config.stop_seconds, spent, self._makes_set
            )
            self._timekeeper.begin(has_generation=directory.checkpoint.exists())
            callbacks.append(self._timekeeper)
        controls = Controls(
            stop=self._stops,
            callbacks=callbacks,
            checkpoint=directory.checkpoint,
            may_change=config.may_change,
        )
        table = ProgressTable(self.keeper) if config.table == "progress" else Table()
        # Generation 0 is always played, and a strategy counts it among its generations.
        generations = max(generations_of(config), 0 if loop.population else 1)
        loop.run(generations, controls, table if verbose else None, must_resume=False)
        if loop.logbook.interrupted:  # In a notebook, the loop returns instead of raising.
            raise KeyboardInterrupt

    def _choose_one(self, loop: Loop, say: Callable[[str], object]) -> Outcome:
        config, directory, keeper, logbook = self.config, self.directory, self.keeper, loop.logbook
        say("Validating the last generation's best.")
        if self._timekeeper:
            self._timekeeper.begin_final()
        keeper.hold_final(loop.population, logbook, config.finalists or 1)
        best = keeper.best or best_first(loop.population)[0]  # With no time to validate.
        if keeper.best is None and not (
            self._timekeeper and math.isfinite(best.fitness.wvalues[0])
        ):
            raise UsageError(
                "Every policy failed its episodes: look for NaN in rewards and observations."
            )
        directory.summary.unlink(missing_ok=True)
        self.toolbox.policy(best).save(directory.policy)
        say("Testing the winner in the real environment.")
        if self._timekeeper:
            self._timekeeper.begin_test()
        return Outcome(best, keeper.score, self.toolbox.test(best, config.test_episodes or 1))

    def _choose_set(
        self, algorithm: SetAlgorithm, loop: Loop, say: Callable[[str], object]
    ) -> Outcome:
        toolbox, directory, timekeeper = self.toolbox, self.directory, self._timekeeper

        def episodes_for(policies: int, is_test: bool) -> int:
            wanted = self.config.test_episodes if is_test else toolbox.evaluator.validation_episodes
            return (
                timekeeper.episodes_for(policies, wanted or 1, is_test)
                if timekeeper
                else wanted or 1
            )

        candidates = algorithm.candidates(loop.population)
        if candidates and self.keeper.best is not None:
            candidates.append(self.keeper.best)
        directory.summary.unlink(missing_ok=True)
        outcome = conclude_set(
            toolbox, algorithm.arrangement(), candidates, episodes_for, directory, say
        )
        toolbox.policy(outcome.best).save(directory.policy)
        return outcome

    def _conclude(self, loop: Loop, say: Callable[[str], object]) -> Summary:
        from deap_policy.reports.plots import new_axes, plot_logbook, save_plot
        from deap_policy.reports.set_plots import save_set_plot

        config, directory, logbook = self.config, self.directory, loop.logbook
        save_logbook(logbook, directory.logbook)
        if isinstance(self.algorithm, SetAlgorithm):
            _, validation, test, members = self._choose_set(self.algorithm, loop, say)
        else:
            _, validation, test, members = self._choose_one(loop, say)
        ax = plot_logbook(
            logbook, new_axes(), goal=self.goal if logbook.goal is None else logbook.goal
        )
        ax.set_title(f"{config.env}: {config.algorithm}, seed {config.seed}", parse_math=False)
        save_plot(ax, directory.plot)
        summary = self._summary(logbook, validation, test)
        if test.objectives:
            summary["test"]["objectives"] = list(test.objectives)
        if members:
            summary["set"] = members
            save_set_plot(directory.path, ax.get_title(), directory.set_plot)
        write_summary(directory.summary, summary)
        say(closing_line(logbook, bool(summary["solved"])))
        words = {True: "is met", False: "is not met", None: "needs more test episodes to confirm"}
        outcome = (
            "" if self.goal is None else f" The goal of {self.goal:g} {words[summary['solved']]}."
        )
        if members:
            say(describe_set(members))
        say(f"Test score{' of the best' if members else ''}: {test}.{outcome}")
        say(f"Saved the policy, Logbook, plot and summary in {directory.path}")
        return summary

    def _is_solved(self, test: Score) -> bool | None:
        """Say whether the test meets the goal; None without one, or with no time to be sure."""
        if self.goal is None or not test.mean >= self.goal:
            return None if self.goal is None else False
        is_hasty = self._timekeeper and test.is_random and test.episodes < _CONVINCING_EPISODES
        return None if is_hasty else True

    def _summary(self, logbook: Logbook, validation: Score | None, test: Score) -> Summary:
        steps_to_goal, seconds_to_goal = self.keeper.first_reached(self.goal)
        return {
            "env": self.config.env,
            "algorithm": self.algorithm.title(),
            "seed": self.toolbox.seed,
            "parameters": self.toolbox.evaluator.layout.size,
            "engine": self.toolbox.engine,
            "test": {
                "mean": test.mean,
                "std": test.std,
                "min": test.min,
                "max": test.max,
                "episodes": test.episodes,
                "cut": test.cut,
                "is_random": test.is_random,
            },
            "validation": validation.mean if validation else math.nan,
            "goal": self.goal,
            "solved": self._is_solved(test),
            "stop_reason": logbook.stop_reason,
            "generation": int(logbook[-1]["gen"]),
            "steps": self.toolbox.evaluator.steps,
            "seconds": logbook[-1]["seconds"],
            "steps_to_goal": steps_to_goal,
            "seconds_to_goal": seconds_to_goal,
            "versions": versions(),
        }


class _Progress(LogbookWriter):
    """Writes `logbook.csv`, and withdraws the summary of a finished run that goes on."""

    def __init__(self, directory: RunDirectory) -> None:
        super().__init__(directory.logbook)
        self._summary = directory.summary

    def __call__(self, population: Sequence[Member], logbook: Logbook) -> None:
        self._summary.unlink(missing_ok=True)
        super().__call__(population, logbook)


def _stops_for(config: Config) -> list[Stop]:
    conditions: list[tuple[Callable[..., Stop], float | None]] = [
        (stop_at_average, config.stop_average),
        (stop_at_best, config.stop_best),
        (stop_without_improvement, config.stop_patience),
        (stop_after_steps, config.stop_steps),
        (stop_after_seconds, config.stop_seconds),
    ]
    return [condition(value) for condition, value in conditions if value is not None]
