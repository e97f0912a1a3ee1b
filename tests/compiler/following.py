"""Follows real episodes with a compiled program, and compares every step."""

import copy

import numpy as np

from deap_policy.compiler.compiled import flattened
from deap_policy.compiler.program import ENDED, LANES, OBSERVATION, OUTCOME, REWARD, TRAPPED
from deap_policy.support.seeding import globals_kept


def follow(program, make_env, seeds=range(3), steps=200, tolerance=0.0, info=False, options=None):
    """Return the number of steps compared, and the reasons of the traps that were met."""
    table, workspace = np.zeros((program.rows.total, LANES)), program.workspace()
    count, traps = 0, []

    def check(ours, theirs, what):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=f"{what}, step {t}")

    for seed in seeds:
        env, lane = make_env(), 5 * seed % program.lanes
        actions = copy.deepcopy(env.action_space)
        actions.seed(seed)
        with globals_kept(seed):
            start = program.capture(env, env.reset(seed=seed, options=options)[0])
            table[:] = 0
            column = table[:, lane]
            column[:] = start.column
            for t in range(steps):
                action = actions.sample()
                column[program.rows.action : program.rows.state] = flattened(actions, action)
                program.step(table, workspace)
                if column[OUTCOME] == TRAPPED:
                    traps.append(program.explain(column))
                    break
                observation, reward, terminated, truncated, last = env.step(action)
                expected = flattened(env.observation_space, observation)
                found = column[OBSERVATION : program.rows.action]
                check(np.where(np.float32(found) == expected, expected, found), expected, "seen")
                check(column[REWARD], np.asarray(reward, float).item(), "reward")
                assert (column[OUTCOME] == ENDED) == bool(terminated or truncated), t
                if info:
                    assert_same(program.info(column), last, tolerance)
                count += 1
                if terminated or truncated:
                    break
                state = program.state(env)
                rows = np.flatnonzero(~np.isnan(state))
                check(column[rows], state[rows], [program.names[row] for row in rows[:30]])
                column[rows] = state[rows]
    return count, traps


def assert_same(ours, theirs, tolerance=0.0):
    """Compare classes and dtypes too."""
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for key in ours:
            assert_same(ours[key], theirs[key], tolerance)
    elif isinstance(ours, list | tuple):
        for mine, real in zip(ours, theirs, strict=True):
            assert_same(mine, real, tolerance)
    elif isinstance(ours, np.ndarray | np.number | float):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)
    else:
        assert ours == theirs
