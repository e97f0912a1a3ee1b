"""The worker's side: what runs in a local worker process, or on a cluster."""

import math
import os
import pickle
import signal
import threading
import time
import uuid
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar, cast

import cloudpickle
import psutil

from deap_policy.support.errors import UsageError, one_line

Subject = TypeVar("Subject")
Argument = TypeVar("Argument")
Result = TypeVar("Result")

_MOST_KEPT = 4


class _Shelf(threading.local):
    """What a thread has unpacked. The threads of a cluster's worker must not share environments."""

    def __init__(self) -> None:
        self.kept: dict[str, object] = {}


_shelf = _Shelf()


class Parcel(NamedTuple, Generic[Subject]):
    """Something pickled, such as an engine, and the key under which workers keep it.

    Without its content, it serves only workers that have unpacked it before.
    """

    key: str
    content: bytes

    @classmethod
    def of(cls, subject: Subject) -> "Parcel[Subject]":
        """Pickle something, with any classes and functions that only this process knows."""
        try:
            return cls(uuid.uuid4().hex, cloudpickle.dumps(subject))
        except (TypeError, pickle.PicklingError) as error:
            raise UsageError(
                f"Cannot send the environment or network to workers ({one_line(error)}): "
                "create that object inside the environment's constructor, or pass workers=1."
            ) from error


def unpack(parcel: Parcel[Subject]) -> Subject:
    """Return this thread's copy of what is in a parcel, building it if need be."""
    kept = _shelf.kept
    if parcel.key not in kept:
        if len(kept) >= _MOST_KEPT:
            del kept[next(iter(kept))]
        kept[parcel.key] = pickle.loads(parcel.content)
    return cast("Subject", kept[parcel.key])


def call(
    function: Callable[[Subject, Argument], Result], parcel: Parcel[Subject], argument: Argument
) -> list[Result]:
    """Return the function's one result, or none if this worker needs the parcel's content."""
    is_known = parcel.content or parcel.key in _shelf.kept
    return [function(unpack(parcel), argument)] if is_known else []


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
