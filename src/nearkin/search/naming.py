"""Frames name their columns, and two with the same names may have them in different orders."""

from typing import Any


def column_names(values: Any) -> list[str] | None:
    """Of a frame, or of a pandas row, if they are all different and all text."""
    names = getattr(values, "column_names", getattr(values, "columns", None))
    if names is None and hasattr(values, "iloc"):
        names = values.index
    if names is None:
        return None
    names = names.tolist() if hasattr(names, "tolist") else list(names)  # pandas iterates slowly
    is_text = all(isinstance(name, str) for name in names)
    return names if is_text and len(set(names)) == len(names) else None


def in_order(values: Any, names: list[str] | None) -> Any:
    """`values` with its columns in the order of `names`, if it has just those."""
    own = column_names(values) if names else None
    if own is None or names is None or own == names or set(own) != set(names):
        return values
    return values.select(names) if hasattr(values, "column_names") else values[names]
