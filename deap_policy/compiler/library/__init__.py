"""The rules for Python's own functions, NumPy, generators, pandas and MuJoCo.

Importing this registers them. A rule is either given the values of a walk, or is `walked`: plain
Python that the compiler reads as it reads a step.
"""

from deap_policy.compiler.library import (  # noqa: F401
    array_making,
    array_maths,
    array_reductions,
    containers,
    data_frames,
    generators,
    iterating,
    mujoco_physics,
    python,
    rectangles,
)
