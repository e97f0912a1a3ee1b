import errno
import fcntl
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import deap_policy as dp
from deap_policy.support.storage import exclusive, read_data, write_data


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


@pytest.mark.parametrize("bit", [1, 32])
def test_no_damaged_byte_goes_unnoticed(bit):
    write_data("file", "thing", 1, {"weights": np.arange(6.0), "name": "text", "steps": 1234})
    content = Path("file").read_bytes()
    for index, byte in enumerate(content):
        Path("file").write_bytes(content[:index] + bytes([byte ^ bit]) + content[index + 1 :])
        with pytest.raises(dp.UsageError):
            read_data("file", "thing", 1)


def test_a_file_with_a_zeroed_tail_is_refused():
    write_data("file", "thing", 1, {"weights": np.ones(99)})
    Path("file").write_bytes(Path("file").read_bytes()[:-64] + bytes(64))
    with pytest.raises(dp.UsageError, match="damaged"):
        read_data("file", "thing", 1)


AWKWARD = {
    "many arrays": lambda: {"rows": [np.full((1, 2), n, "f") for n in range(30_000)]},
    "long list": lambda: {"rows": [n / 7 for n in range(150_000)]},
    "long text": lambda: {"text": '"' * 1_000_000},
    "long names": lambda: {"x" * 200_000: [np.ones(1)] * 20},
    "odd names": lambda: {"__metadata__": np.ones(1), "__data__": np.eye(2), "\ud800": np.ones(0)},
    "odd arrays": lambda: {"a": [np.ones(2, "g"), np.arange(3, dtype=">i4"), np.array(True)]},
}


@pytest.mark.parametrize("case", AWKWARD)
def test_whatever_is_written_opens_and_leaves_the_header_small(case):
    write_data("file", "thing", 1, data := AWKWARD[case]())
    loaded = read_data("file", "thing", 1)
    assert loaded.keys() == data.keys()
    for name, value in data.items():
        assert len(loaded[name]) == len(value)
        if case in ("long list", "long text"):
            assert loaded[name] == value
        else:
            assert all(map(np.array_equal, loaded[name], value))
    assert int.from_bytes(Path("file").read_bytes()[:8], "little") < 2_000_000
    safetensors.numpy.load_file("file")


def test_the_same_data_gives_the_same_bytes_and_writable_arrays():
    for name in "ab":
        write_data(name, "thing", 1, {"x": np.ones(2), "y": np.ones(3, "f"), "z": 1})
    assert Path("a").read_bytes() == Path("b").read_bytes()
    assert read_data("a", "thing", 1)["x"].flags.writeable


def test_a_lock_that_outlives_its_run_is_explained():
    lock = Path("lock")
    with lock.open("w") as left_open:  # As by a child process of a killed run.
        fcntl.flock(left_open, fcntl.LOCK_EX)
        with pytest.raises(dp.UsageError, match="stale: delete lock"), exclusive(lock, Path("run")):
            pass
        lock.unlink()
        with exclusive(lock, Path("run")):
            assert lock.exists()


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_explained(code, monkeypatch):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    with pytest.raises(dp.UsageError, match="local disk"), exclusive(Path("lock"), Path("run")):
        pass
