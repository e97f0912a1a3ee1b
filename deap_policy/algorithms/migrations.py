"""Checkpoints of earlier formats, brought into today's form."""

import math

from deap_policy.support.states import State, as_object

_LOOPS = {
    "eaSimple": "simple",
    "eaCrossEntropy": "cross-entropy",
    "eaDeepGA": "deep-ga",
    "eaDifferential": "differential",
    "eaRandomSearch": "random",
}
_FORMER_LIMIT = 1000
_RENAMED = {"scale": "difference_scale", "crossover": "crossover_rate"}
_NOW_STATE = ("loop", "engine", "schedule", "stateful parts", "novelty")


def migrated(data: dict[str, State]) -> dict[str, State]:
    """Return a checkpoint's contents as today's format has them."""
    return data if "fingerprints" in data else _from_format_1(data)


def _from_format_1(data: dict[str, State]) -> dict[str, State]:
    then, parts = data["settings"], dict(data["state"]["parts"])
    settings = {
        _RENAMED.get(name, name): value
        for name, value in then.items()
        if name not in _NOW_STATE and (value is not None or name != "parents")
    }
    parts["algorithm"] = {}
    if then["loop"] in _LOOPS:
        settings["algorithm"] = "novelty" if "novelty" in parts else _LOOPS[then["loop"]]
    if "novelty" in parts:
        parts["algorithm"] = {"novelty": as_object(parts.pop("novelty"))}
    if then["loop"] == "eaCrossEntropy":  # It was recorded with its default filled in.
        del settings["parents"]
    if "strategy" in then:
        _migrate_strategy(settings, parts.get("strategy") or parts["owner of generate"])
    elif then["loop"] == "eaGenerateUpdate":
        del settings["population"]
    if "noise" in parts:
        is_constant = then.get("schedule") == "Constant()"
        parts["noise"] = {f"_{name}": value for name, value in parts["noise"].items()}
        parts["noise"]["usual"] = "constant" if is_constant else "adaptive"
    if evaluator := parts.pop("evaluator", None) or parts.pop("owner of evaluate", None):
        parts["evaluator"] = {
            "steps": evaluator["steps"],
            "seeds": {"_seed": evaluator["_seed"], "_round": evaluator["_round"]},
            "statistics": {name: evaluator[name] for name in ("scaling", "_observed", "_moments")},
            "engine": then.get("engine"),
            "batches": 0,
            "limit": then.get("max_steps", math.inf),
        }
        if "engine" in then:  # It is one of our toolboxes, whose slots drew from `random`.
            parts["streams"] = {"seed": evaluator["_seed"], "_loops": 1, "generator": None}
    if settings.get("max_steps") == _FORMER_LIMIT:  # It may have been the default, which has grown.
        del settings["max_steps"]
    if "wrappers and arguments" in settings:  # A limit is compared by its number.
        listed = settings.pop("wrappers and arguments")
        settings["arguments"] = [each for each in listed if "=" in each]
    state = data["state"] | {"parts": {name: as_object(part) for name, part in parts.items()}}
    return data | {"settings": settings, "fingerprints": {}, "state": state}


def _migrate_strategy(settings: dict[str, State], strategy: dict[str, State]) -> None:
    del settings["population"]
    if settings["strategy"] == "OpenAIES":
        strategy["pull"] = settings["weight_decay"]
    if settings["strategy"] == "PGPE":
        del settings["first sigma"]  # It was a mean over the weights, which rounds.
