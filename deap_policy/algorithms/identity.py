"""What makes a run the run that it is, so that a resumed one never mixes two tasks."""

from collections.abc import Collection, Mapping

from deap_policy.algorithms.hosts import Host
from deap_policy.algorithms.interface import Algorithm
from deap_policy.support.errors import UsageError
from deap_policy.support.fingerprints import Code, Fingerprint, Reading, read_through
from deap_policy.support.states import State


class Identity:
    """A run's plain settings, and the fingerprints of its code and data.

    A variable that the run itself changes, such as a counter, is state and not a setting. It
    drops out as soon as it is seen to change.

    Attributes:
        generators: The random generators that the user's code reads, by name.
    """

    def __init__(self, algorithm: Algorithm, host: Host, more: Mapping[str, object]) -> None:
        # Where an algorithm leaves a setting such as sigma open, the toolbox's holds.
        own = algorithm.settings()
        given = {name: value for name, value in own.items() if value is not None}
        settings = {**own, **more, **host.settings(), **given}
        self._code = {k: v.value for k, v in settings.items() if isinstance(v, Code)}
        self._plain = {k: v for k, v in settings.items() if k not in self._code}
        self._fingerprints, self.generators = self._read()

    def record(self) -> dict[str, State]:
        """Return what a checkpoint keeps."""
        now = self._read().fingerprints
        self._fingerprints = {k: v for k, v in self._fingerprints.items() if v == now.get(k)}
        return {"settings": self._plain, "fingerprints": self._fingerprints}

    def check(self, recorded: Mapping[str, State], where: str, may_change: Collection[str]) -> None:
        """Refuse the record of another run, by the first thing that differs and is not excused."""
        way_out = "or start a new run with another path"
        for name, then in recorded["settings"].items():
            if (now := self._plain.get(name)) != then:
                raise UsageError(
                    f"{where} belongs to a run with {name} = {then!r}, not {now!r}: "
                    f"restore that setting, {way_out}."
                )
        for name, then in recorded["fingerprints"].items():
            variable = name.partition(" in ")[0].rstrip("'")
            if not (
                variable in may_change or Fingerprint(*then).matches(self._fingerprints.get(name))
            ):
                raise UsageError(
                    f"Since {where} was written, {name} has changed, and going on would mix two "
                    f"tasks: undo that change, list {variable!r} in may_change if it is harmless, "
                    f"{way_out}."
                )
        if kept := recorded["fingerprints"]:
            self._fingerprints = {k: v for k, v in self._fingerprints.items() if k in kept}

    def _read(self) -> Reading:
        whole = Reading({}, {})
        for label, value in self._code.items():
            reading = read_through(label, value)
            whole.fingerprints.update(reading.fingerprints)
            whole.generators.update(reading.generators)
        return whole
