"""MuJoCo: each lane owns a real `MjData`, and a step calls the C library on it.

The arrays of `data` are read and written where they lie, so a task's own Python works on them as it
does in Gymnasium. Nothing here imports MuJoCo before an environment has.
"""

import copy
import functools
import sys
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import wrapt

from deap_policy.compiler.graph import Node, as_flag, slot
from deap_policy.compiler.walk.adaptors import ADAPTORS, Adaptor, Foreign
from deap_policy.compiler.walk.attributes import attribute
from deap_policy.compiler.walk.foreign import CFunction, address_of, call_c, library
from deap_policy.compiler.walk.numbers import index_node, real_call
from deap_policy.compiler.walk.reals import table, to_real
from deap_policy.compiler.walk.rules import rule
from deap_policy.compiler.walk.values import ABSENT, Handle, Unknown, Value
from deap_policy.compiler.walk.world import Trap, located, refuse, trap
from deap_policy.support.machine_code import load_module

Kept = dict[object, Value]

_PARTS = ("body", "geom", "site", "joint", "sensor", "actuator", "tendon", "camera")
_STAGES = "step step1 step2 forward kinematics comPos comVel subtreeVel rnePostConstraint inverse"
_CALLBACKS = "control passive sensor contactfilter act_dyn act_gain act_bias"
_SET_HANDLER = "_mjPRIVATE_setTlsLogHandler"

# Seconds for each degree of freedom in one evaluation of the dynamics, roughly.
_COST = 6.5e-7

# Left alone, MuJoCo writes a warning to a file, and ends the process on an error. While `run` calls
# it, this thread's messages go to `heard`, which notes both, and from an error jumps back. After a
# jump from a warning MuJoCo would stay silent for good. Each lane loads its own copy.
_GUARD = """
@jump = internal global [128 x i64] zeroinitializer, align 16
@faulty = internal global i1 false
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn

define internal void @heard(ptr %message) {
  %level = load i32, ptr %message
  switch i32 %level, label %note [i32 WARNING, label %warning  i32 ERROR, label %error]
error:
  store volatile i1 true, ptr @faulty
  call void @_longjmp(ptr @jump, i32 1)
  unreachable
warning:
  store volatile i1 true, ptr @faulty
  ret void
note:
  ret void
}

define i64 @run(ptr %listen, ptr %stage, ptr %model, ptr %data, i64 %times) noinline optnone {
entry:
  store volatile i1 false, ptr @faulty
  %before = call ptr %listen(ptr @heard)
  %jumped = call i32 @_setjmp(ptr @jump) returns_twice
  %has_failed = icmp ne i32 %jumped, 0
  br i1 %has_failed, label %done, label %ask
ask:
  %count = phi i64 [0, %entry], [%next, %work]
  %more = icmp slt i64 %count, %times
  br i1 %more, label %work, label %done
work:
  call void %stage(ptr %model, ptr %data)
  %next = add i64 %count, 1
  br label %ask
done:
  call ptr %listen(ptr %before)
  %is_faulty = load volatile i1, ptr @faulty
  %result = zext i1 %is_faulty to i64
  ret i64 %result
}

define void @put(ptr %cells, i64 %index, double %value) {
  %cell = getelementptr double, ptr %cells, i64 %index
  store double %value, ptr %cell
  ret void
}
"""

# The latest models, by their bytes. Unless `reset` changes it, all episodes share one.
_models: deque[tuple[bytes, Value]] = deque(maxlen=2)


def _mujoco() -> Value:
    return sys.modules["mujoco"]


def _c(name: str) -> int:
    files = sorted(Path(_mujoco().__file__).parent.glob("libmujoco.*"))
    if not files or not hasattr(library(str(files[0])), _SET_HANDLER):
        refuse("MuJoCo's errors can be caught only from its release 4.2, on Linux and macOS")
    return address_of(getattr(library(str(files[0])), name))


def _own(name: str) -> Callable[[Kept], int]:
    """Return the resource of a function in a lane's copy of `_GUARD`."""

    def address(kept: Kept) -> int:
        if _GUARD not in kept:
            levels = _mujoco().mjtLogLevel
            text = _GUARD.replace("WARNING", str(int(levels.mjLOG_WARNING)))
            text = text.replace("ERROR", str(int(levels.mjLOG_ERROR)))
            kept[_GUARD] = load_module(lambda: text, text)
        return kept[_GUARD].address(name)

    return address


_RUN, _PUT = _own("run"), CFunction(_own("put"), "vpld")


def _sizes(model: Value) -> tuple[object, ...]:
    return model.nq, model.nv, model.nu, model.nbody, model.nbuffer, model.narena, model.names


class _Model(NamedTuple):
    """Models of one structure, as foreign memory that no step changes."""

    sizes: tuple[object, ...]

    def snapshot(self, owner: Value) -> tuple[int, object]:
        saved = np.empty(_mujoco().mj_sizeModel(owner), np.uint8)
        _mujoco().mj_saveModel(owner, None, saved)
        content = saved.tobytes()
        model = next((model for its, model in list(_models) if its == content), None)
        if model is None:
            _models.append((content, model := copy.copy(owner)))
        return model._address, model

    def open(self, owner: Value, snapshot: Node) -> tuple[Handle, None]:
        handle = Handle(dict)
        handle.address, handle.detail = snapshot, owner
        return handle, None


class _Data(NamedTuple):
    """The data of models of one structure, as foreign memory."""

    sizes: tuple[object, ...]

    def snapshot(self, owner: Value) -> tuple[int, object]:
        data = _mujoco().MjData(owner.model)
        _mujoco().mj_copyData(data, owner.model, owner)
        return data._address, data

    def open(self, owner: Value, snapshot: Node) -> tuple[Handle, Callable[[], None]]:
        handle, model = Handle(dict), owner.model

        def data(kept: Kept) -> Value:
            return (
                kept[handle] if handle in kept else kept.setdefault(handle, _mujoco().MjData(model))
            )

        def fill() -> None:
            copier, layout = CFunction.at(_c("mj_copyData"), "vppp"), slot(lambda _: model._address)
            call_c(copier, handle.address, layout, snapshot, when=snapshot > 0)

        handle.address, handle.detail = slot(lambda kept: data(kept)._address), (data, data({}))
        return handle, fill


@rule(pure=False)
def _field(memory: Handle, name: str, part: Value = None) -> Value:
    """Return an array of a lane's data, or of one part of it, such as ("body", "torso")."""
    (data, blank), part = memory.detail, to_real(part)

    def field(real: Value) -> Value:
        return getattr(getattr(real, part[0])(part[1]) if part else real, name, None)

    model = real_call(field, blank)
    # What is empty in blank data, such as the contacts, moves about during a step.
    if not isinstance(model, np.ndarray) or not (model.size or name == "act"):
        return Unknown(located(f"MuJoCo's data.{name} is not compiled"), is_entangled=True)
    address = slot(lambda kept: field(data(kept)).ctypes.data)
    array = table(address, model.dtype, model.shape)

    def store(index: Node, value: Node, when: Node) -> None:
        if model.dtype != np.float64:
            refuse(f"the step writes to data.{name}")
        call_c(_PUT, address, index, value, when=when)

    array.buffer.store = store
    return array


@rule(pure=False)
def _time(memory: Handle) -> Value:
    def cell(kept: Kept) -> int:
        return kept.setdefault(_time, np.zeros(1)).ctypes.data

    model, part = memory.detail[1].model, int(_mujoco().mjtState.mjSTATE_TIME)
    getter = CFunction.at(_c("mj_getState"), "vpppi")
    call_c(getter, slot(lambda _: model._address), memory.address, slot(cell), part)
    array = table(slot(cell), np.float64, ())
    array.buffer.store = lambda *_: None
    return array


@rule(pure=False)
def _id_of(memory: Handle, kind: str, name: Value) -> int:
    return real_call(getattr(memory.detail, kind), to_real(name)).id


def _stage(name: str, model: Value, data: Value, nstep: Value = 1) -> None:
    if any(getattr(_mujoco(), f"get_mjcb_{each}")() for each in _CALLBACKS.split()):
        refuse("MuJoCo has a callback")
    model, data, times = attribute(model, "memory"), attribute(data, "memory"), index_node(nstep)
    if not isinstance(data, Handle):
        refuse(data)
    real = model.detail
    stages = 4 if real.opt.integrator == _mujoco().mjtIntegrator.mjINT_RK4 else 1
    rounds = stages * min(times.high, 100) if name == "mj_step" else 0.1
    listen, stage = _c(_SET_HANDLER), _c(name)
    args = slot(lambda _: listen), slot(lambda _: stage), model.address, data.address, times
    failed = call_c(CFunction(_RUN, "lppppl", _COST * max(real.nv, 6) * rounds), *args)
    trap(as_flag(failed), Trap(located("MuJoCo warns of an unstable simulation, or fails")))


def _register(_: object) -> None:
    for name in _STAGES.split():
        rule(getattr(_mujoco(), f"mj_{name}"), pure=False)(functools.partial(_stage, f"mj_{name}"))
    rule(_mujoco().mj_name2id, pure=False)(
        lambda model, *args: _mujoco().mj_name2id(attribute(model, "memory").detail, *to_real(args))
    )


class _DataPart:
    """This class and the next three are walked."""

    def __init__(self, memory: Value, part: Value) -> None:
        self.memory, self.part = memory, part

    def __getattr__(self, name: str) -> Value:
        return _field(self.memory, name, self.part)


class _DataMethods:
    memory: Value

    @property
    def time(self) -> float:
        return float(_time(self.memory))

    def __getattr__(self, name: str) -> Value:
        if name in _PARTS:
            return lambda which: _DataPart(self.memory, (name, which))
        return _field(self.memory, name)


class _ModelPart:
    def __init__(self, model: Value, kind: str, which: Value) -> None:
        self.model, self.id = model, _id_of(model.memory, kind, which)
        self.prefix = {"joint": "jnt", "camera": "cam"}.get(kind, kind)

    def __getattr__(self, name: str) -> Value:
        rows = getattr(self.model, f"{self.prefix}_{name}")
        return rows[self.id] if rows.ndim > 1 else rows[self.id : self.id + 1]


class _ModelMethods:
    def __getattr__(self, name: str) -> Value:
        if name not in _PARTS:
            raise AttributeError
        return lambda which: _ModelPart(self, name, which)


def _setting(real: Value, name: str) -> Value:
    """Return an attribute of a model. A step must not write to it, as the lanes share the model."""
    value = ABSENT if name in _PARTS else getattr(real, name, ABSENT)
    if isinstance(value, np.ndarray):
        value = value.copy()
        value.flags.writeable = False
    return value


_MODEL = {"memory": lambda model: Foreign(_Model(("model", *_sizes(model))), model)}
_DATA = {"memory": lambda data: Foreign(_Data(("data", *_sizes(data.model))), data)}
wrapt.register_post_import_hook(_register, "mujoco")
ADAPTORS["mujoco", "MjModel"] = Adaptor(_ModelMethods, _MODEL, others=_setting)
ADAPTORS["mujoco", "MjOption"] = Adaptor(object, {}, others=_setting)
ADAPTORS["mujoco", "MjData"] = Adaptor(_DataMethods, _DATA, changes=True)
