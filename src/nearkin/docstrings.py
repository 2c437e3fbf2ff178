"""A parameter that many classes share is described once, and `help` shows it on each."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)


def documented(parameters: str, arguments: str) -> Callable[[_Class], _Class]:
    """Give a class and its public methods a section of Parameters, where they have none.

    The texts are such sections, for the constructor and for the methods. A later entry replaces an
    earlier one of the same name.
    """

    def decorate(kind: _Class) -> _Class:
        kind.__doc__ = _completed(
            kind.__doc__, inspect.getattr_static(kind, "__init__"), parameters
        )
        for base in (each for each in kind.__mro__ if each.__module__.startswith("nearkin.")):
            for name, member in vars(base).items():
                method = getattr(member, "fn", member)  # inside scikit-learn's `available_if`
                if inspect.isfunction(method) and not name.startswith("_"):
                    method.__doc__ = _completed(method.__doc__, method, arguments)
        return kind

    return decorate


def _completed(text: str | None, function: Any, section: str) -> str | None:
    code = inspect.unwrap(function).__code__
    names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    if not text or not names or re.search(r"Parameters\n\s*---", text):
        return text
    entries = {
        name: entry for entry, name in re.findall(r"^((\w+) : .*\n(?: .*\n)+)", section, re.M)
    }
    summary, *sections = re.split(r"\n\n(?=\w+\n---)", inspect.cleandoc(text))
    listed = "".join(entries[name] for name in names).rstrip()
    return "\n\n".join([summary, f"Parameters\n----------\n{listed}", *sections])
