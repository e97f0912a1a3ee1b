import random

import matplotlib
import numpy as np
import pytest

from deap_policy.workers import spreading

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _seeded():
    """DEAP's own loops, and operators that are called directly, draw from these."""
    random.seed(0)
    np.random.seed(0)


@pytest.fixture
def eager_workers(monkeypatch):
    """Start worker processes however small the work is."""
    monkeypatch.setattr(spreading, "START_AFTER_SECONDS", 0)
    monkeypatch.setattr(spreading, "SHORTEST_TASK", 1e-9)
