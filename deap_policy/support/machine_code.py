"""From LLVM instructions to machine code, for Numba's target and in Numba's cache folder."""

import hashlib
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numba
from llvmlite import binding, ir
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target

_CHECKSUM_BYTES = 32


class Target(NamedTuple):
    """The processor to compile for: this one, or `NUMBA_CPU_NAME` with `NUMBA_CPU_FEATURES`."""

    triple: str
    name: str
    features: str


TARGET = Target(*cpu_target.target_context.codegen().magic_tuple())

# How many float32 numbers a vector register holds.
WIDTH = 16 if "+avx512f" in TARGET.features.split(",") else 8


class Library:
    """Machine code, whose functions may be called for as long as this object lives."""

    def __init__(self, code: bytes) -> None:
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        """Return the address of a function."""
        return self._engine.get_function_address(name)


def load_module(build: Callable[[], ir.Module | str], key: str, optimise: bool = True) -> Library:
    """Return a module's optimised code, from the disk if it has been compiled before.

    Args:
        build: Makes the module, or its text. It is called only if the cache lacks the code.
        key: Text that differs whenever the module would; see `jit.fingerprint`.
        optimise: Whether LLVM is to rework the instructions, which takes most of its time.
    """
    name = hashlib.sha256(repr((key, TARGET, numba.__version__)).encode()).hexdigest()[:32]
    code = _stored(name)
    if code is None:
        code = _compiled(str(build()), optimise)
        _store(name, code)
    return Library(code)


def _compiled(text: str, optimise: bool) -> bytes:
    machine, module = _machine(), binding.parse_assembly(text)
    module.triple, module.data_layout = TARGET.triple, str(machine.target_data)
    module.verify()
    if optimise:
        options = binding.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = True
        passes = binding.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def _machine() -> binding.TargetMachine:
    return binding.Target.from_triple(TARGET.triple).create_target_machine(
        TARGET.name, TARGET.features, opt=3, jit=True
    )


def _stored(name: str) -> bytes | None:
    with suppress(OSError):
        content = (_folder() / f"{name}.code").read_bytes()
        checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(code).digest() == checksum:  # Damaged code would crash the process.
            return code
    return None


def _store(name: str, code: bytes) -> None:
    with suppress(OSError):  # Without a cache, the next process compiles again.
        draft = _folder() / f"{uuid.uuid4().hex}.part"
        draft.write_bytes(hashlib.sha256(code).digest() + code)
        draft.replace(draft.with_name(f"{name}.code"))


@cache
def _folder() -> Path:
    try:
        return Path(FunctionCache(load_module).cache_path)
    except RuntimeError as error:
        raise OSError("Numba found no folder that it may write to.") from error
