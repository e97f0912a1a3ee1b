import numpy as np
import pytest
from deap import tools

import deap_policy as dp
from tests.helpers import ALGORITHMS, Target, cartpole, timeless


@pytest.fixture(params=ALGORITHMS)
def run(request):
    return ALGORITHMS[request.param]


@pytest.mark.parametrize("name", ALGORITHMS)
def test_learns_a_known_problem(name):
    toolbox = dp.make_toolbox(
        Target, hidden=[], action_mapping="clip", episodes=4, seed=0, workers=1
    )
    population, _ = ALGORITHMS[name](toolbox, 40, verbose=False)
    # The best is 0 and doing nothing scores -0.92. Random search has no bias: it can reach -0.25.
    assert toolbox.test(toolbox.champion(population)).mean > (-0.6 if name == "random" else -0.2)


def test_repeats_from_its_seed(run):
    first, again, other = (run(cartpole(seed=seed), 4, verbose=False) for seed in (1, 1, 2))
    assert timeless(first[1]) == timeless(again[1]) != timeless(other[1])
    assert first[0] == again[0] != other[0]


@pytest.mark.parametrize("interrupt_after", [1, 4])
def test_resumes_exactly_after_an_interrupt_inside_a_generation(run, interrupt_after):
    def attempt(path, calls=np.inf):
        toolbox, best = cartpole(scaling="running"), tools.HallOfFame(3)
        batched, left = toolbox.map, [calls]

        def interrupting(*arguments):
            results, left[0] = batched(*arguments), left[0] - 1
            if left[0] < 0:
                raise KeyboardInterrupt
            return results

        toolbox.register("map", interrupting)
        population, logbook = run(toolbox, 7, halloffame=best, checkpoint=path, verbose=False)
        return population, timeless(logbook), list(best), [each.fitness for each in best]

    with pytest.raises(dp.Interrupted):
        attempt("run", interrupt_after)
    assert attempt("run") == attempt(None) == attempt("run")


def test_logs_raw_returns_and_every_step(run):
    toolbox = dp.make_toolbox("Pendulum-v1", hidden=[4], seed=0)
    batched, batches, steps = toolbox.map, [], []

    def recording(function, individuals):
        batches.append(toolbox.rollout(individuals, toolbox.evaluator.seeds))
        steps.append(np.minimum(batches[-1].steps, toolbox.evaluator.episode_steps).sum())
        return batched(function, individuals)

    toolbox.register("map", recording)
    population, logbook = run(toolbox, 2, verbose=False)
    returns = set(np.concatenate([batch.returns.mean(1) for batch in batches]))
    scores = [each.fitness.values[0] for each in population]
    if "qd_score" in logbook[-1]:  # An elite's score is the mean of all its scorings.
        assert min(returns) <= min(scores) <= max(scores) <= max(returns)
    else:
        assert set(scores) <= returns
    assert logbook[-1]["avg"] == pytest.approx(np.mean(scores))
    assert logbook[-1]["steps"] == sum(steps)
    assert logbook.select("gen") == [0, 1, 2]
