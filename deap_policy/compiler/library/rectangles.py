"""pygame's rectangles, with which games find collisions. The class is walked."""

import wrapt

from deap_policy.compiler.walk.adaptors import ADAPTORS, Adaptor
from deap_policy.compiler.walk.rules import rule
from deap_policy.compiler.walk.values import Value

# The axis of each coordinate, and how many half lengths it lies from the corner.
_EDGES = {"x": (0, 0), "left": (0, 0), "centerx": (0, 1), "right": (0, 2)}
_EDGES |= {"y": (1, 0), "top": (1, 0), "centery": (1, 1), "bottom": (1, 2)}
_POINTS = {"center": ("centerx", "centery"), "topleft": ("x", "y"), "size": ("w", "h")}
_LENGTHS = {"w": 0, "width": 0, "h": 1, "height": 1}


class _Rect:
    corner: tuple[int, int]
    lengths: tuple[int, int]

    def __init__(self, *args: Value) -> None:
        x, y, w, h = args if len(args) == 4 else [number for part in args for number in part]
        object.__setattr__(self, "corner", (int(x), int(y)))
        object.__setattr__(self, "lengths", (int(w), int(h)))

    def __iter__(self) -> Value:
        return iter((*self.corner, *self.lengths))

    def __eq__(self, other: Value) -> bool:
        return tuple(self) == tuple(other)

    def __getattr__(self, name: str) -> Value:
        if name in _POINTS:
            return tuple(getattr(self, part) for part in _POINTS[name])
        if name in _LENGTHS:
            return self.lengths[_LENGTHS[name]]
        assert name in _EDGES
        axis, halves = _EDGES[name]
        return self.corner[axis] + int(self.lengths[axis] * halves / 2)

    def __setattr__(self, name: str, value: Value) -> None:
        if name in _POINTS:
            for part, number in zip(_POINTS[name], value, strict=True):
                setattr(self, part, number)
            return
        field = "lengths" if name in _LENGTHS else "corner"
        pair = list(getattr(self, field))
        pair[_LENGTHS[name] if name in _LENGTHS else _EDGES[name][0]] += int(value) - getattr(
            self, name
        )
        object.__setattr__(self, field, tuple(pair))

    def colliderect(self, *args: Value) -> bool:
        other = _Rect(*args)
        assert min(*self.lengths, *other.lengths) > 0
        is_level = self.top < other.bottom and other.top < self.bottom
        return is_level and self.left < other.right and other.left < self.right

    def collidepoint(self, *args: Value) -> bool:
        x, y = args if len(args) == 2 else args[0]
        return self.left <= int(x) < self.right and self.top <= int(y) < self.bottom


def _new_rect(*args: Value) -> _Rect:
    return _Rect(*args)


_PARTS = {"corner": lambda rect: rect.topleft, "lengths": lambda rect: rect.size}
ADAPTORS["pygame", "Rect"] = Adaptor(_Rect, _PARTS, changes=True)
wrapt.register_post_import_hook(
    lambda module: rule(module.Rect, walked=True, pure=False)(_new_rect), "pygame.rect"
)
