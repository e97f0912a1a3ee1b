import hashlib

import numpy as np
from scipy import stats

from deap_policy.support.gaussian import add_noise, standard_noise
from tests.helpers import python


def test_noise_is_standard_normal_and_uncorrelated():
    noise = standard_noise(400_001, 1)
    assert stats.kstest(noise, "norm").pvalue > 0.01
    assert 10 < (abs(noise) > 4).sum() < 45  # 25 are expected.
    half = len(noise) // 2
    for other in (noise[1 : half + 1], noise[half:-1], standard_noise(half, 2)):
        for power in (1, 2):
            assert abs(np.corrcoef(noise[:half] ** power, other**power)[0, 1]) < 0.01


def test_the_stream_never_changes_and_is_the_same_without_vector_instructions():
    # Stored compact individuals decode by this stream.
    expected = "060b3150dda6a3fb"
    noise = add_noise(standard_noise(100_001, 1), 0.002, 2)
    assert hashlib.sha256(noise.tobytes()).hexdigest()[:16] == expected
    script = """
import hashlib
from deap_policy.support.gaussian import *
print(hashlib.sha256(add_noise(standard_noise(100_001, 1), 0.002, 2).tobytes()).hexdigest()[:16])
"""
    plain_cpu = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": "cache"}
    assert python("-c", script, env=plain_cpu).stdout.strip() == expected
