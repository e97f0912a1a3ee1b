"""A policy's module as a `torch.export` program, and as ONNX."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from deap_policy.policies.export.module import PolicyModule
from deap_policy.support.errors import UsageError, import_extra, one_line

_EXAMPLE_BATCH = 3


def torch_program(module: PolicyModule) -> bytes:
    """Return the contents of a `.pt2` file, for batches of any size."""
    with _exporting():
        program = _traced(module)
        for part in program.graph_module.modules():
            for node in part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ():
                node.meta.pop("stack_trace", None)  # It names the author's files and folders.
        torch.export.save(program, content := io.BytesIO())
    return content.getvalue()


def onnx_model(module: PolicyModule) -> bytes:
    """Return the contents of an `.onnx` file, for batches of any size."""
    ir = import_extra("onnxscript.ir", "onnx")
    passes = import_extra("onnxscript.ir.passes.common", "onnx")
    states = range(len(module.example_inputs(1)) - len(module.input_names))
    with _exporting():
        program = torch.onnx.export(
            _traced(module),
            input_names=[*module.input_names, *(f"state_{n}" for n in states)],
            output_names=[*module.action_names, *(f"next_state_{n}" for n in states)],
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    # The metadata holds stack traces, which name the author's files and folders.
    passes.ClearMetadataAndDocStringPass()(program.model)
    return ir.to_proto(program.model).SerializeToString()


def _traced(module: PolicyModule) -> torch.export.ExportedProgram:
    inputs = module.example_inputs(_EXAMPLE_BATCH)
    stateless = inputs[: len(module.input_names)]
    has_state = len(stateless) < len(inputs)
    if has_state and not all(map(torch.allclose, module(*inputs), module(*stateless))):
        raise UsageError("An exported policy starts from a zero state: make state=None mean that.")
    # The batch is whichever axis grows with it: the first, except in the state of an nn.GRU.
    shapes = torch.export.ShapesCollection()
    for small, large in zip(inputs, module.example_inputs(_EXAMPLE_BATCH + 1), strict=True):
        grows = np.flatnonzero(np.not_equal(small.shape, large.shape)).tolist()
        shapes[small] = dict.fromkeys(grows, torch.export.Dim.AUTO)
    return torch.export.export(module, inputs, dynamic_shapes=shapes.dynamic_shapes(module, inputs))


@contextmanager
def _exporting() -> Iterator[None]:
    """Hide the exporter's remarks on its own internals, and explain its failure."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except RuntimeError as error:
        raise UsageError(
            f"torch cannot export this network ({one_line(error)[:160]}): "
            "avoid branches on tensor values, or ship the policy file instead."
        ) from error
    finally:
        logger.setLevel(level)
