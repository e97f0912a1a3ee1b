"""The worker's side: what runs in a local worker process, or on a cluster."""

import math
import os
import pickle
import signal
import threading
import time
import uuid
from typing import Any, NamedTuple

import cloudpickle
import psutil

from deap_policy.support.errors import UsageError, one_line

_KEPT_ENGINES = 4

# A cluster's worker may run tasks on several threads, which must not share environments.
_local = threading.local()


class Parcel(NamedTuple):
    """A pickled engine, and the key under which workers keep it."""

    key: str
    content: bytes

    @classmethod
    def of(cls, engine: Any) -> "Parcel":
        """Pickle an engine, with any classes and functions that only this process knows."""
        try:
            return cls(uuid.uuid4().hex, cloudpickle.dumps(engine))
        except (TypeError, pickle.PicklingError) as error:
            raise UsageError(
                f"Cannot send the environment or network to workers ({one_line(error)}): "
                "create that object inside the environment's constructor, or pass workers=1."
            ) from error


def unpack(parcel: Parcel) -> Any:
    """Return this thread's engine for a parcel, building it if need be."""
    engines = vars(_local).setdefault("engines", {})
    if parcel.key not in engines:
        if len(engines) >= _KEPT_ENGINES:
            del engines[next(iter(engines))]
        engines[parcel.key] = pickle.loads(parcel.content)
    return engines[parcel.key]


def call(key: str, method: str, argument: Any, parcel: Parcel | None = None) -> Any:
    """Call a method of a kept engine. Return None if this worker has not been sent it."""
    engine = unpack(parcel) if parcel else vars(_local).get("engines", {}).get(key)
    return engine and getattr(engine, method)(argument)


def follow_parent(parent: int) -> None:
    """Make a local worker leave Ctrl-C to its parent, and end when that ends, however it does."""
    from loky import process_executor

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # loky would take the cache of decoded parents for a leak, and replace the worker.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf

    def watch() -> None:
        try:
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.25)
        finally:
            for child in psutil.Process().children(recursive=True):
                child.kill()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
