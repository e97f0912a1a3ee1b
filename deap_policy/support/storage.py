"""Reading and writing files so that a crash, a second run or a later release does no harm."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from deap_policy.support import encoding
from deap_policy.support.encoding import Stored
from deap_policy.support.errors import UsageError, one_line

PathLike = str | os.PathLike[str]


def prepare_path(path: PathLike) -> Path:
    """Return the path of a file to be written, with `~` expanded and its folder made."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise UsageError(f"{path} is a folder: name a file inside it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, with or without a byte-order mark."""
    if not path.is_file():
        raise UsageError(f"There is no file at {path}: check the path.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: save it again with that encoding.") from error


def write_atomically(path: PathLike, *content: bytes | memoryview) -> None:
    """Replace a file in one step, so that a crash or a full disk leaves the old one whole."""
    path = prepare_path(path)
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file:
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def exclusive(lock: Path, what: Path) -> Iterator[None]:
    """Keep other runs away from `what`. The lock ends with this process, however that ends."""
    import filelock

    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(lock, blocking=False))
        except filelock.Timeout:
            raise UsageError(
                f"Another run is using {what}: wait, or pick another path. "
                f"If that run has ended, its lock is stale: delete {lock}."
            ) from None
        except (OSError, NotImplementedError) as error:
            raise UsageError(
                f"Cannot lock {what} against other runs ({one_line(error)}): pick a folder that "
                "you may write to, on a file system with locks, such as a local disk."
            ) from error
        yield


def write_data(path: PathLike, kind: str, version: int, data: Mapping[str, object]) -> None:
    """Store numbers, text and arrays, nested in lists, tuples and dicts."""
    write_atomically(path, *encoding.encode(kind, version, data))


def read_data(path: PathLike, kind: str, version: int) -> dict[str, Stored]:
    """Read what `write_data` stored, refusing damage, other kinds of file and newer versions."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise UsageError(f"There is no {kind} file at {path}: check the path.")
    try:
        with path.open("rb") as file:
            header = encoding.read_header(file)
            if header["kind"] != kind:
                raise UsageError(f"{path} is a {header['kind']} file: pass a {kind} file instead.")
            check_version(path, header["version"], version)
            file.seek(0)
            return encoding.decode(header, file.read())
    except UsageError:
        raise
    except encoding.DAMAGE as error:
        raise UsageError(
            f"{path} is cut short, damaged or not a {kind} file of deap_policy: "
            "check the path, or copy the file again."
        ) from error


def check_version(path: PathLike, found: int, supported: int) -> None:
    """Refuse a file from a later release."""
    if found > supported:
        raise UsageError(
            f"{path} has format version {found} and this release reads up to {supported}: "
            "upgrade deap_policy."
        )
