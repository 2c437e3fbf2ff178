"""Whether a column of text holds categories, ids, or words that are worth reading."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearkin.columns.categories import Spellings
from nearkin.columns.features import TEXT, Feature, tidy_texts
from nearkin.columns.text import Vocabulary, tidy
from nearkin.files.cells import MISSING

_TEXT_NAME = re.compile(r"(.* )?(comment|note|remark)s?")
_FEWEST_IDS, _MOSTLY_UNIQUE = 5, 0.8
_PROSE_WORDS, _FEWEST_ONCE = 3.5, 3
_MANY_NAMES, _OFTEN_NEW = 30, 0.02
_FEWEST_TESTED, _MOST_TESTED, _SHUFFLES, _DEVIATIONS = 24, 3_000, 20, 3.5


class Style(NamedTuple):
    objection: str | None  # to treating the cells as categories: "id" or "free text"
    has_words: bool  # whether the cells' parts may say more than the cells as wholes


PLAIN = Style(None, False)


def style(name: str, spellings: Spellings) -> Style:
    """Neither ids nor free text repeat as categories do. `name` is in lower-case words."""
    is_repeated = len(spellings.keys) < _MANY_NAMES and (spellings.rows == 1).sum() < _FEWEST_ONCE
    if is_repeated and not _TEXT_NAME.fullmatch(name):
        return PLAIN
    counts = pl.DataFrame({"key": spellings.keys, "rows": spellings.rows}).group_by("key").sum()
    counts = counts.filter(~pl.col("key").is_in(MISSING))
    keys = counts["key"]
    rows = int(counts["rows"].sum())
    once = int((counts["rows"] == 1).sum())
    is_prose = keys.str.count_matches(" ").sum() > (_PROSE_WORDS - 1) * len(keys)
    objection = None
    if is_prose and (once >= max(_FEWEST_ONCE, len(keys) / 4) or _TEXT_NAME.fullmatch(name)):
        objection = "free text"
    elif once >= max(_FEWEST_IDS, _MOSTLY_UNIQUE * rows):
        objection = "id" if once == len(keys) else "free text"
    if not objection and (len(keys) < _MANY_NAMES or not (is_prose or once >= _OFTEN_NEW * rows)):
        return PLAIN
    # Serial numbers such as `L17` or `row 17` resemble those beside them, and so leak the order.
    stems = keys.str.replace_all(r"[\d\W_]+", "")
    is_code = keys.str.contains(r"^[!-~]*\d[!-~]*$").sum() > len(keys) / 2 or stems.n_unique() == 1
    return Style(objection, not is_code)


def feature(name: str, cells: pl.Series) -> Feature:
    return Feature(name, TEXT, vocabulary=Vocabulary.fit(tidy_texts(cells)[0]))


def tells(cells: pl.Series, kinds: NDArray[np.int64]) -> bool:
    """Whether rows of one kind share more terms than they do with the kinds shuffled."""
    pairs = pl.DataFrame({"text": cells, "kind": kinds}).drop_nulls()
    if pairs["text"].n_unique() < _FEWEST_TESTED:
        return False
    from scipy.sparse import csr_array

    random = np.random.default_rng(0)
    pairs = pairs.sort("text", "kind")[random.permutation(len(pairs))[:_MOST_TESTED]]
    texts = list(map(tidy, pairs["text"].to_list()))
    terms = Vocabulary.fit(texts).weigh(texts)
    _, kinds, counts = np.unique(pairs["kind"].to_numpy(), return_inverse=True, return_counts=True)

    def likeness(kinds: NDArray[np.int64]) -> float:
        members = csr_array((counts[kinds] ** -0.5, (kinds, np.arange(len(kinds)))))
        return float(np.square((members @ terms).data).sum())

    chance = [likeness(random.permutation(kinds)) for _ in range(_SHUFFLES)]
    return bool(likeness(kinds) > np.mean(chance) + _DEVIATIONS * np.std(chance) + 1e-9)
