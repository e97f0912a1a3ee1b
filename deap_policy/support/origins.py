"""Tells the user's own code from a library's."""

import functools
import os
import site
import sys
import sysconfig
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

_PACKAGE = __name__.partition(".")[0]
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_OUR_FOLDER = f"{Path(__file__).parent.parent}{os.sep}"


def is_users(definition: ModuleType | type | FunctionType) -> bool:
    """Say whether code comes from a script, a notebook or a project, and not from a library."""
    is_module = isinstance(definition, ModuleType)
    return _is_users_module(definition.__name__ if is_module else str(definition.__module__))


def is_users_code(code: CodeType) -> bool:
    """Say the same of a function's code, which a decorator cannot disguise."""
    return not code.co_filename.startswith((*_LIBRARIES, _OUR_FOLDER))


@functools.cache
def _is_users_module(name: str) -> bool:
    if name.partition(".")[0] in (_PACKAGE, *sys.stdlib_module_names):
        return False
    return not str(getattr(sys.modules.get(name), "__file__", "")).startswith(_LIBRARIES)
