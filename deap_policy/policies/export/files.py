"""Writes a policy in the form that a file's ending names."""

from pathlib import Path

from deap_policy.policies.blueprint import Blueprint
from deap_policy.policies.export.c_header import c_header
from deap_policy.policies.scaling import Scaling
from deap_policy.support.errors import check_choice
from deap_policy.support.gaussian import Vector
from deap_policy.support.storage import PathLike, write_atomically

FORMATS = (".onnx", ".pt2", ".h")


def export(blueprint: Blueprint, weights: Vector, scaling: Scaling | None, path: PathLike) -> None:
    """Write a policy as ONNX, as a `torch.export` program, or as a C header."""
    check_choice("The export's file ending", ending := Path(path).suffix.lower(), FORMATS)
    if ending == ".h":
        content = c_header(Path(path).stem, blueprint, weights, scaling).encode()
    else:
        from deap_policy.policies.export.module import PolicyModule
        from deap_policy.policies.export.programs import onnx_model, torch_program

        module = PolicyModule(blueprint, weights, scaling)
        content = onnx_model(module) if ending == ".onnx" else torch_program(module)
    write_atomically(path, content)
