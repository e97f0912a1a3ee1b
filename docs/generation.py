"""A MkDocs hook that fills the reference pages from the code."""

import ast
import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import deap_policy as dp
from deap_policy.algorithms.choice import as_algorithm
from deap_policy.algorithms.registry import BUILT_IN
from deap_policy.support.settings import declared


def on_page_markdown(markdown: str, **_: object) -> str:
    """Expand the markers, and leave as text any link to a file that is not part of the site."""
    for marker, lines in (("<!-- names -->", _names), ("<!-- settings -->", _settings)):
        if marker in markdown:
            markdown = markdown.replace(marker, "\n".join(lines()))
    return re.sub(r"\[([^]]+)\]\(\.\./[^)]+\)", r"\1", markdown)


def _names() -> Iterator[str]:
    places = defaultdict(list)
    for line in ast.parse(Path(dp.__file__).with_suffix(".pyi").read_text()).body:
        if isinstance(line, ast.ImportFrom) and line.module:
            part = line.module.partition(".")[0]
            places[part].append(f"deap_policy.{line.module}.{line.names[0].name}")
    for part, names in places.items():
        yield f"\n## {part}\n"
        for name in names:
            if "deap_types" in name:  # DEAP's own class, to which we add only types.
                yield f'<h3 id="{name}">Logbook</h3>\n\n`deap.tools.Logbook`, for annotations.\n'
            else:
                yield f"::: {name}\n"


def _settings() -> Iterator[str]:
    yield "## Every run\n\n| setting | default | meaning | on a resume |\n|---|---|---|---|"
    [config] = ast.parse(inspect.getsource(dp.Config)).body
    for field, text in pairwise(ast.iter_child_nodes(config)):
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
            name = ast.unparse(field.target)
            resumed = "may change" if declared(dp.Config)[name].about.may_change else "fixed"
            meaning = " ".join(ast.literal_eval(text.value).split())
            yield f"| `{name}` | `{getattr(dp.Config(), name)}` | {meaning} | {resumed} |"
    for title in BUILT_IN:
        algorithm = as_algorithm(title)
        yield f"\n## `{title}`\n\n{str(algorithm.__doc__).splitlines()[0]}\n"
        yield "| setting | default | meaning | `tune` searches |\n|---|---|---|---|"
        for name, setting in declared(type(algorithm)).items():
            searched = "{} to {}".format(*setting.about.search) if setting.about.search else "no"
            yield f"| `{name}` | `{setting.default}` | {setting.about.help} | {searched} |"
