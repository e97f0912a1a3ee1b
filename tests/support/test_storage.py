import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import deap_policy as dp
from deap_policy.support.storage import read_data, write_data


def test_nested_data_round_trips():
    data = {
        "a": (1, [2.5, None, "x"]),
        "b": {3: float("inf")},
        "a/0": np.eye(2).T,
        "c": {"dict": 1},
    }
    write_data("file", "thing", 1, data)
    loaded = read_data("file", "thing", 1)
    assert np.array_equal(loaded.pop("a/0"), data.pop("a/0"))
    assert loaded == data


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-3]), "cut short"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_bytes(pickle.dumps({})), "not a thing file"),
        (lambda path: safetensors.numpy.save_file({"a": np.ones(1)}, path), "not a thing file"),
        (lambda path: write_data(path, "thing", 2, {}), "upgrade"),
        (lambda path: write_data(path, "policy", 1, {}), "is a policy file"),
        (Path.unlink, "There is no thing file"),
    ],
)
def test_other_files_are_refused(spoil, message):
    write_data("file", "thing", 1, {"a": np.ones(9)})
    spoil(Path("file"))
    with pytest.raises(dp.UsageError, match=message):
        read_data("file", "thing", 1)
