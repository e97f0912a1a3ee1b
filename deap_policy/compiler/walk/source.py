"""Finds the syntax tree of a function, and makes sure that it is what Python really runs."""

import __future__

import ast
import linecache
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType

from deap_policy.compiler.walk.world import refuse

Definition = ast.FunctionDef | ast.Lambda

# The file or notebook cell of each function that has been read, but for installed ones. A pickled
# function comes without its text, so a worker is sent this too.
users_sources: dict[object, str] = {}


def definition_of(function: FunctionType) -> Definition:
    """Return the tree of a function, in which private names are spelt as Python spells them."""
    code = function.__code__
    key = (code.co_qualname, code.co_firstlineno, _gist(code))
    linecache.checkcache(code.co_filename)
    text = users_sources.get(key) or "".join(
        linecache.getlines(code.co_filename, function.__globals__)
    )
    if not text and function.__module__ == "__main__" and sys.argv[0] == "-c":
        text = sys.orig_argv[-len(sys.argv)]
    if not text:
        refuse(f"{function.__qualname__} has no source to read: put it in a file or a notebook")
    found = _definition(text, code)
    if found is None:
        refuse(f"{code.co_filename} has changed since {function.__qualname__} was imported")
    if not code.co_filename.startswith((sys.prefix, sys.base_prefix)):
        users_sources[key] = text
    return found


@lru_cache(maxsize=1024)
def _definition(text: str, code: CodeType) -> Definition | None:
    try:
        tree = _parsed(text)
    except SyntaxError:
        return None
    candidates = [
        (node, owner)
        for node, owner in _definitions(tree, "", code.co_firstlineno)
        if getattr(node, "name", "<lambda>") == code.co_name and _contains(node, code)
    ]
    if not candidates or not _is_current(text, code):
        return None
    node, owner = candidates[-1]  # Of lambdas on one line, the innermost that holds all the code.
    prefix = f"_{owner.lstrip('_')}"
    for part in ast.walk(node) if owner else ():
        for field in ("attr", "id", "arg"):
            name = getattr(part, field, None) or ""
            if name.startswith("__") and not name.endswith("__") and type(part) is not ast.keyword:
                setattr(part, field, prefix + name)
    return node


@lru_cache(maxsize=64)
def _parsed(text: str) -> ast.Module:
    return ast.parse(text)


def _definitions(node: ast.AST, owner: str, line: int) -> Iterator[tuple[Definition, str]]:
    """Yield the functions that begin on a line, each with the name of the class around it."""
    for child in ast.iter_child_nodes(node):
        first = getattr(child, "lineno", line)
        first = min([first, *(each.lineno for each in getattr(child, "decorator_list", ()))])
        if first <= line <= getattr(child, "end_lineno", line):
            if isinstance(child, Definition) and first == line:
                yield child, owner
            inner = child.name if isinstance(child, ast.ClassDef) else owner
            yield from _definitions(child, inner, line)


def _contains(node: Definition, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        return True
    body = node.body
    first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    spans = [span for span in code.co_positions() if span[2] or span[3]]
    return any(first <= (a, b) and (c, d) <= last for a, c, b, d in spans) and all(
        (node.lineno, node.col_offset) <= (a, b) and (c, d) <= last for a, c, b, d in spans
    )


def _is_current(text: str, code: CodeType) -> bool:
    """Say whether the text compiles to this code, as a file or as a notebook's statements."""
    if "@pytest_ar" in code.co_names:  # pytest has rewritten its assertions.
        return True
    flags = code.co_flags & __future__.annotations.compiler_flag
    return any(_gist(code) in _gists(text, flags, is_split) for is_split in (False, True))


@lru_cache(maxsize=64)
def _gists(text: str, flags: int, is_split: bool) -> set[object]:
    parts = [[statement] for statement in ast.parse(text).body] if is_split else []
    sources: list[ast.Module | str] = [ast.Module(part, []) for part in parts] or [text]
    waiting = [compile(source, "", "exec", flags, dont_inherit=True) for source in sources]
    for code in waiting:
        waiting += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return {_gist(code) for code in waiting}


def _gist(code: CodeType) -> object:
    constants = [
        _gist(each) if isinstance(each, CodeType) else (type(each), each) for each in code.co_consts
    ]
    return code.co_code, code.co_names, code.co_varnames, tuple(constants)
