from tests.helpers import python

SCRIPT = """
import numpy, threadpoolctl
from deap_policy.support.threads import one_thread

with one_thread():
    pass
import scipy.linalg
with threadpoolctl.threadpool_limits(2), one_thread():
    print(*{each["num_threads"] for each in threadpoolctl.threadpool_info()})
"""


def test_a_library_that_is_loaded_later_gets_one_thread_too():
    assert python("-c", SCRIPT).stdout.split() == ["1"]
