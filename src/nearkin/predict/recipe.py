"""What the user asks of a table model."""

from collections.abc import Sequence
from typing import NamedTuple

from nearkin.messages import option
from nearkin.predict.rule import WEIGHTINGS
from nearkin.predict.select import Settings
from nearkin.search import inputs, metrics
from nearkin.search.kernels import pool

METRICS = ("euclidean", "manhattan", "cosine", "chebyshev", "hamming")
TASKS = ("classify", "regress")


class Recipe(NamedTuple):
    """None leaves a choice open."""

    label: str | None = None
    task: str | None = None
    blank: Sequence[str] | None = None
    features: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    id: str | None = None
    group: str | None = None
    settings: Settings = Settings()
    balanced: bool = False
    n_jobs: int | None = None
    refuses_quantities: bool = False


def checked(recipe: Recipe) -> Recipe:
    pool.check_jobs(recipe.n_jobs)
    k, metric, weights, scale, relevance, learn = recipe.settings
    metric = metric and metrics.ALIASES.get(metric, metric)
    for name, value, choices in (
        ("metric", metric, METRICS),
        ("weights", weights, WEIGHTINGS),
        ("task", recipe.task, TASKS),
    ):
        if value is not None and value not in choices:
            raise ValueError(f"unknown {name} {value!r}: choose one of {', '.join(choices)}")
    for name, switch in ("scale", scale), ("relevance", relevance), ("learn", learn):
        if not isinstance(switch, bool | None):
            raise TypeError(f"{name} is {switch!r}: give True, False, or None to have it chosen")
    if relevance and scale is False:
        raise ValueError("relevance weighs standardised columns: turn scale on, or relevance off")
    plain = {"metric": metric, "weights": weights, "scale": scale, "relevance": relevance}
    given = [option(name, value) for name, value in plain.items() if value is not None]
    if learn and given:
        raise ValueError(
            f"{given[0]} is a setting of plain kNN: drop it, or {option('learn', True)}"
        )
    if learn is None and (given or k is not None):
        learn = False
    k = None if k is None else inputs.check_count(k)
    return recipe._replace(settings=Settings(k, metric, weights, scale, relevance, learn))
