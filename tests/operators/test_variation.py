import random

import numpy as np
import pytest
import torch

import deap_policy as dp
from tests.helpers import cartpole


@pytest.mark.parametrize("hidden", [[3], [3, 3], [3, 2, 3, 2]])
@pytest.mark.parametrize("kind", [lambda packed: packed, dict])
def test_crossover_is_a_true_swap_of_some_whole_layers(hidden, kind):
    toolbox, patterns = cartpole(hidden=hidden), set()
    for _ in range(20 * 2 ** (len(hidden) + 1)):
        parents = [toolbox.mutate(each)[0] for each in toolbox.population(2)]
        a, b = given = [kind(toolbox.clone(each)) for each in parents]
        assert all(x is y for x, y in zip(dp.cxLayerSwap(a, b), given, strict=True))
        swapped = [not torch.equal(a[name], parents[0][name]) for name in a]
        assert swapped[0::2] == swapped[1::2]
        for name, moved in zip(a, swapped, strict=True):
            assert torch.equal(a[name], parents[moved][name])
            assert torch.equal(b[name], parents[not moved][name])
            assert a[name].data_ptr() != b[name].data_ptr()
        patterns.add(tuple(swapped))
    assert len(patterns) == 2 ** (len(hidden) + 1) - 2


@pytest.mark.parametrize("names", [("fc1_W", "fc1_b", "fc2_W", "fc2_b"), ("w1", "b1", "w2", "b2")])
def test_other_spellings_of_layers_stay_together(names):
    a, _ = dp.cxLayerSwap(*({name: np.full(2, value) for name in names} for value in (0.0, 1.0)))
    assert [a[name][0] for name in names] in ([0, 0, 1, 1], [1, 1, 0, 0])


def changes(individual, **options):
    (mutant,) = dp.mutSigmaNoise(individual.clone(), **options)
    return {name: mutant[name] - value for name, value in individual.clone().items()}


def test_noise_has_the_asked_spread_on_every_layer():
    individual = cartpole(hidden=[2000]).individual()
    for sigma, expected in [
        (0.3, (0.3, 0.3)),
        ({"0": 0.1, "2": 0.5}, (0.1, 0.5)),
        (dp.Noise(2), (2, 2)),
    ]:
        change = changes(individual, sigma=sigma)
        found = change["0.weight"].std().item(), change["2.weight"].std().item()
        assert found == pytest.approx(expected, rel=0.05)


def test_one_layer_is_drawn_at_random():
    individual = cartpole().individual()
    seen = {
        tuple(name for name, c in changes(individual, sigma=1, layers="one").items() if c.any())
        for _ in range(30)
    }
    assert seen == {("0.weight", "0.bias"), ("2.weight", "2.bias")}


def test_noise_round_a_centre_ignores_the_old_values():
    toolbox = cartpole()
    results = []
    for individual in toolbox.population(2):
        random.seed(1)
        results += dp.mutSigmaNoise(individual, 0.01, centre=toolbox.noise)
    assert results[0] == results[1]
    assert torch.allclose(results[0]["0.weight"], toolbox.noise.centre["0.weight"], atol=0.05)
