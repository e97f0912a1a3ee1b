"""What makes a run the run that it is, so that a resumed one never mixes two tasks."""

from collections.abc import Mapping

from deap_policy.support.errors import UsageError
from deap_policy.support.fingerprints import Code, Fingerprint, fingerprints
from deap_policy.support.states import State


class Identity:
    """A run's plain settings, and the fingerprints of its code and data.

    A variable that the run itself changes, such as a counter, is state and not a setting. It
    drops out as soon as it is seen to change.
    """

    def __init__(self, settings: Mapping[str, object]) -> None:
        self._code = {k: v.value for k, v in settings.items() if isinstance(v, Code)}
        self._plain = {k: v for k, v in settings.items() if k not in self._code}
        self._fingerprints = self._measure()

    def record(self) -> dict[str, State]:
        """Return what a checkpoint keeps."""
        now = self._measure()
        self._fingerprints = {k: v for k, v in self._fingerprints.items() if v == now.get(k)}
        return {"settings": self._plain, "fingerprints": self._fingerprints}

    def check(self, recorded: Mapping[str, State], where: str) -> None:
        """Refuse the record of another run, by the first thing that differs."""
        way_out = "or start a new run with another path"
        for name, then in recorded["settings"].items():
            if (now := self._plain.get(name)) != then:
                raise UsageError(
                    f"{where} belongs to a run with {name} = {then!r}, not {now!r}: "
                    f"restore that setting, {way_out}."
                )
        for name, then in recorded["fingerprints"].items():
            if not Fingerprint(*then).matches(self._fingerprints.get(name)):
                raise UsageError(
                    f"Since {where} was written, {name} has changed, and going on would mix two "
                    f"tasks: undo that change, {way_out}."
                )
        if kept := recorded["fingerprints"]:
            self._fingerprints = {k: v for k, v in self._fingerprints.items() if k in kept}

    def _measure(self) -> dict[str, Fingerprint]:
        return {
            name: fingerprint
            for label, value in self._code.items()
            for name, fingerprint in fingerprints(label, value).items()
        }
