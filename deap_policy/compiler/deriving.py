"""From an environment to a program: sample it, walk it until its state is known, and compile."""

import contextlib
import copy
import io
import warnings
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from deap_policy.compiler import graph, library, optimise  # noqa: F401
from deap_policy.compiler.compiled import Derived, flattened
from deap_policy.compiler.program import (
    LANES,
    LIVE,
    OUTCOME,
    TRAPPED,
    Misfit,
    Unsupported,
)
from deap_policy.compiler.walk.sorting import sort_of
from deap_policy.compiler.walk.state import State, Visit
from deap_policy.compiler.walk.step import Walk, walk_step
from deap_policy.compiler.walk.values import Value
from deap_policy.compiler.walk.world import TooLarge, Trap, WalkAgain, located, now
from deap_policy.environments.making import Env
from deap_policy.support.seeding import globals_kept, seed_globals

Options = Mapping[str, object] | None

_SAMPLED_STEPS, _CHECKED_SEEDS = 20, 24
_MOST_WALKS, _MOST_WORK = 60, 250_000
_MOST_TRIALS, _TRIAL_STEPS = 5, 2000
_ROOMY = 700  # With fewer nodes, a step is quick however long its lists are.
_MOST_REMEDIED = 9000  # A remedy would make more nodes than these too many.


def derive(
    make_env: Callable[[], Env], needs_info: bool = False, options: Options = None
) -> Derived:
    """Return the program of an environment's step, or raise `Unsupported`.

    Args:
        make_env: Returns a new instance, wrappers included.
        needs_info: Whether `Program.info` will be called.
        options: For `reset`. Whatever they change becomes part of the state.
    """
    # Seeding takes the generators' lock, which also keeps two walks apart.
    with globals_kept(seed=0), _quietly(), contextlib.ExitStack() as stack:
        derivation = _Derivation(lambda: stack.enter_context(make_env()), needs_info, options)
        try:
            return derivation.program()
        except TooLarge as error:
            raise Unsupported(str(error)) from None
        except RecursionError:
            raise Unsupported(located("a step is nested too deeply")) from None
        except Unsupported:
            raise
        except Exception as error:  # A fault of ours, or of a trial episode, must not end a run.
            raise Unsupported(located(f"compiling met {error!r}")) from error


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        with contextlib.redirect_stdout(io.StringIO()):
            yield


class _Derivation:
    def __init__(self, make_env: Callable[[], Env], needs_info: bool, options: Options) -> None:
        self.make_env, self.needs_info, self.options = make_env, needs_info, options
        self.state, self.work = State(sort_of), 0
        self.cautious: set[str] = set()
        self.env = make_env()
        self.spaces = self.observations, self.actions = (
            self.env.observation_space,
            self.env.action_space,
        )

    def program(self) -> Derived:
        self.sample()
        walk = self.settle()
        optimise.schedule(walk.step)  # Give up early, if at all.
        if self.widen():
            walk = self.settle()
        while self.make_room(optimise.schedule(walk.step)):
            walk = self.settle()
        program = Derived(walk, self.state, self.observations)
        for _ in range(_MOST_TRIALS):
            if not (program.has_remedies() and self.remedy(program)):
                break
            program = Derived(self.settle(), self.state, self.observations)
        return program

    def reset(self, env: Env, seed: int, options: Options) -> Value:
        seed_globals(seed)
        named = {} if options is None else {"options": copy.deepcopy(dict(options))}
        return env.reset(seed=seed, **named)[0]

    def sample(self) -> None:
        """Show the state two real instances: one at the start of an episode, and one further on."""
        start, later = self.make_env(), self.make_env()
        self.reset(start, 0, self.options)
        self.reset(later, 1, None)
        actions = copy.deepcopy(self.actions)
        actions.seed(0)
        for _ in range(_SAMPLED_STEPS):
            with contextlib.suppress(Exception):  # It may refuse an action that its mask forbids.
                if any(later.step(actions.sample())[2:4]):
                    break
        for env in (start, later):
            self.state.take_real(env, Visit(is_real=True))

    def settle(self) -> Walk:
        """Walk until the state fits all that a step leaves in it."""
        for _ in range(_MOST_WALKS):
            walk = None
            with contextlib.suppress(WalkAgain):
                walk = walk_step(self.state, self.spaces, self.needs_info, self.cautious)
            self.work += now.work + graph.size()
            if walk and not self.state.has_changed:
                return walk
            if self.work > _MOST_WORK:
                raise Unsupported("a step takes too many operations")
        raise Unsupported("the state of the environment keeps growing")

    def widen(self) -> bool:
        """Take in the starts of more episodes, and say whether they held anything new."""
        is_wider = False
        for seed in range(2, 2 + _CHECKED_SEEDS):
            self.reset(self.env, seed, self.options)
            try:
                self.state.take_real(self.env, Visit(is_real=True, is_strict=True))
            except Misfit:
                self.state.take_real(self.env, Visit(is_real=True))
                self.env, is_wider = self.make_env(), True
        return is_wider

    def make_room(self, nodes: list[graph.Node]) -> bool:
        """Let lists grow longer while that is cheap, as good policies outlast random ones."""
        traps = [node.detail for node in nodes if isinstance(node.detail, Trap)]
        remedies = {trap.remedy: None for trap in traps if trap.remedy and trap.is_for_room}
        return len(nodes) < _ROOMY and any([remedy() for remedy in remedies])  # noqa: C419

    def remedy(self, program: Derived) -> bool:
        """Play random episodes, and remedy the traps that they meet. Say whether there were any."""
        table, workspace, starts = np.zeros((program.rows.total, LANES)), program.workspace(), []
        for lane in range(min(program.lanes, 8)):
            with contextlib.suppress(Misfit):
                starts.append(program.capture(self.env, self.reset(self.env, lane, self.options)))
                table[:, lane] = starts[-1].column
        actions = copy.deepcopy(self.actions)
        actions.seed(0)
        pool = np.array([flattened(actions, actions.sample()) for _ in range(97)])
        traps: dict[str, Callable[[], bool]] = {}
        for drawn in np.random.default_rng(0).integers(len(pool), size=(_TRIAL_STEPS, LANES)):
            table[program.rows.action : program.rows.state] = pool[drawn].T
            before = table.copy()
            program.step(table, workspace)
            for lane in np.flatnonzero(table[OUTCOME]).tolist():
                trap = program.trap(table[:, lane]) if table[OUTCOME, lane] == TRAPPED else None
                if trap and trap.remedy:
                    traps[trap.reason] = trap.remedy
                # An action that is not allowed should not end the trial, so try the next.
                table[:, lane] = before[:, lane]
                table[LIVE, lane] = trap is not None and not trap.remedy
            if not table[LIVE].any():
                break
        if traps and len(program.nodes) > _MOST_REMEDIED:
            raise Unsupported(next(iter(traps)))
        return any([remedy() for remedy in traps.values()])  # noqa: C419
