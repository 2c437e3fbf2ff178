"""`save` and `load`: one file for an index or a fitted model, with no pickle in it."""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

import nearkin
from nearkin import files
from nearkin.storage import container

__all__ = ["is_saved", "load", "save"]

VERSION = 2
_MISMATCH = "it was cut short or altered after it was saved"

# The only classes that a file can name. Each loads on demand, as some bring scikit-learn with them.
KINDS = (
    "Index",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LearnedNeighborsClassifier",
    "LearnedNeighborsRegressor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "TableClassifier",
    "TableRegressor",
)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an `Index`, a fitted estimator or a fitted table model to one file.

    Whatever stops the writing, `path` holds either all of the new model or all that it held before.

    Parameters
    ----------
    model : Index, estimator, TableClassifier or TableRegressor
        It may hold no function, and no rows that are on a Dask cluster.
    path : str or path
        The file to write.
    """
    from nearkin.storage.tree import Packer

    kind = type(model).__name__
    if kind not in KINDS or type(model) is not getattr(nearkin, kind):
        raise TypeError(
            f"cannot save a {type(model).__module__}.{kind}: "
            f"the model comes first, and is one of nearkin's {', '.join(KINDS)}"
        )
    packer = Packer()
    state = packer.encode(model if kind == "Index" else model._state())
    with files.atomic_write(path) as stream:
        container.write(stream, {"version": VERSION, "kind": kind, "state": state}, packer.members)


def load(path: str | os.PathLike[str], *, memory_map: bool = False) -> Any:
    """Read what `save` wrote. No file can run code, and a damaged one raises a `ValueError`.

    Parameters
    ----------
    path : str or path
        A file of this release or any earlier one.
    memory_map : bool
        Leave dense rows on disk. The file must then not be written to while the model is in use.

    Returns
    -------
    Index, estimator, TableClassifier or TableRegressor
        Of the class that was saved.
    """
    name = os.fspath(path)
    with open(os.path.expanduser(path), "rb") as stream:
        if not container.has_signature(stream):
            raise files.FileError(
                f"{name} is not a nearkin model: make one with nearkin fit or nearkin.save"
            )
        with ThreadPoolExecutor(1) as beside:  # importing Numba takes as long as a large read
            tree = beside.submit(import_module, "nearkin.storage.tree")
            buffer, intact = container.read(stream, memory_map=memory_map)
    unpacker = tree.result().Unpacker

    # A newer format may have another checksum, so the version is looked at first.
    with _as_damage(name, None if intact else _MISMATCH):
        archive = container.Archive(buffer)
        document = archive.document()
        version = document["version"]
    if type(version) is int and version > VERSION:
        raise files.FileError(
            f"{name} has format version {version}, but this release reads up to {VERSION}: "
            "upgrade nearkin" + f". If that fails, {_MISMATCH}" * (not intact)
        )
    with _as_damage(name):
        if not intact:
            raise ValueError(_MISMATCH)
        kind = document["kind"]
        if version not in (1, VERSION) or kind not in KINDS:
            raise ValueError(f"there is no {kind!r} of version {version!r}")
        model_class = getattr(nearkin, kind)
        state = unpacker(archive).decode(document["state"])
        if version == 1 and kind == "TableClassifier":  # the one kind whose state has changed
            from nearkin.tables.fitted import from_version_1

            state = from_version_1(state)
        if kind != "Index":
            return model_class._from_state(state)
        if type(state) is not model_class:
            raise ValueError("it holds no index")
        return state


def is_saved(path: str | os.PathLike[str]) -> bool:
    """Whether a file begins as a saved model does, whatever its name. A pipe is left unread."""
    path = os.path.expanduser(path)
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as stream:
                return container.has_signature(stream)
    return False


@contextlib.contextmanager
def _as_damage(name: str, reason: str | None = None) -> Iterator[None]:
    """Untrusted bytes can trip a parser or a model's checks in any way: all mean the same."""
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        reason = reason or (str(error) if isinstance(error, ValueError) else repr(error))
        raise files.FileError(
            f"{name} is damaged ({reason[:300]}): restore it from a copy, or fit and save it again"
        ) from error
