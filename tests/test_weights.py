import copy
import io
import pickle

import numpy as np
import pytest
import torch
from deap import base, creator
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import deap_policy as dp
from tests.helpers import cartpole

NAMES = ["0.weight", "0.bias", "2.weight", "2.bias"]


@pytest.fixture(scope="module")
def toolbox():
    return dp.make_toolbox("Pendulum-v1", hidden=[4], seed=0)


def swap(a, b, name):
    a[name], b[name] = b[name], a[name]


def add(a, _, name):
    a[name] += 0.25


def put(a, b, name):
    a[name] = b[name] * 2


def scale_in_place(a, _, name):
    a.get(name).mul_(0.5)


def update(a, b, name):
    a |= {name: b[name].clone()}


def reinsert(a, _, name):
    a[name] = a.pop(name)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([swap, add, put, scale_in_place, update, reinsert, None]),
            st.sampled_from(NAMES),
            st.permutations([0, 1]),
        ),
        max_size=8,
    )
)
def test_behaves_as_a_plain_dict_and_evaluation_sees_it(toolbox, edits):
    ours = toolbox.population(2)
    plain = [dict(toolbox.clone(each)) for each in ours]
    for edit, name, (i, j) in edits:
        if edit is None:
            ours[i], plain[i] = toolbox.clone(ours[i]), copy.deepcopy(plain[i])
        else:
            edit(ours[i], ours[j], name)
            edit(plain[i], plain[j], name)
    for own, expected in zip(ours, plain, strict=True):
        assert toolbox.evaluate(own) == toolbox.evaluate(expected)
        assert list(own) == list(expected)
        assert all(torch.equal(own[name], expected[name]) for name in NAMES)


@pytest.mark.parametrize(
    "view",
    [dict, lambda x: {**x}, lambda x: {} | x, lambda x: x | {}, lambda x: x.copy(), copy.copy],
)
def test_every_view_of_an_untouched_individual_is_whole(toolbox, view):
    assert list(view(toolbox.individual())) == NAMES


def test_loads_into_plain_torch(toolbox):
    module = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 1))
    module.load_state_dict(individual := toolbox.individual())
    action = 2 * torch.tanh(module(torch.tensor([0.6, 0.8, -1.0])))
    found = toolbox.policy(individual).act(np.array([0.6, 0.8, -1.0]))
    assert found == pytest.approx(action.item(), abs=1e-6)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("touched", [False, True])
def test_copies_are_equal_and_independent(toolbox, duplicate, touched):
    individual = toolbox.individual()
    individual.fitness.values, individual.notes = (3.0,), ["kept"]
    if touched:
        individual["0.bias"] += 1
    twin = duplicate(individual)
    assert twin == individual
    assert (twin != individual) is False
    assert (twin.fitness.values, twin.notes) == ((3.0,), ["kept"])
    twin["0.bias"] += 1
    twin.notes.clear()
    del twin.fitness.values
    assert twin != individual
    assert (individual.fitness.values, individual.notes) == ((3.0,), ["kept"])


def test_one_saved_tensor_does_not_carry_the_others():
    torch.save(cartpole(hidden=[2000]).individual()["2.bias"], file := io.BytesIO())
    assert file.tell() < 4000


def test_a_creator_subclass_keeps_its_own_fitness(toolbox):
    creator.create("Lower", base.Fitness, weights=(-1.0,))
    creator.create("Subclassed", dp.Individual, fitness=creator.Lower)
    twin = toolbox.clone(creator.Subclassed(toolbox.individual()))
    assert (type(twin), twin.fitness.weights) == (creator.Subclassed, (-1.0,))


def test_wrong_names_and_shapes_are_named(toolbox):
    individual = toolbox.individual()
    individual["0.bias"] = torch.zeros(5)
    with pytest.raises(dp.UsageError, match=r"'0.bias' must have the shape \(4,\)"):
        toolbox.evaluate(individual)
    del individual["0.bias"]
    with pytest.raises(dp.UsageError, match="must be a dict of"):
        toolbox.evaluate(individual)
