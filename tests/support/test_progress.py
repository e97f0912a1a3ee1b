import os
import pty
import subprocess
import sys
import termios

from tests.helpers import ROOT, python

SLOW_GENERATION = """
import time, deap_policy as dp
from deap_policy.support import progress
progress._QUIET_SECONDS = 0.05
toolbox = dp.make_toolbox("CartPole-v1", seed=0)
toolbox.register("evaluate", lambda individual: (time.sleep(0.05) or 1.0,))
dp.eaSimple(toolbox.population(8), toolbox, 0.5, 0.5, 0)
"""


def test_a_long_generation_has_a_bar_in_a_terminal_and_none_in_a_log():
    assert python("-c", SLOW_GENERATION).stderr == ""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([sys.executable, "-c", SLOW_GENERATION], stderr=terminal, check=True, cwd=ROOT)
    os.close(terminal)
    shown = os.read(screen, 10_000).decode()
    os.close(screen)
    assert "generation 0" in shown
    assert "%|" in shown
