"""What stands in a column of measurements where there is no plain number: `<0.5`, `<LOD`, `ND`."""

import polars as pl

from nearkin.files.cells import only

BOUND = r"^(?:[<>]=?|[\u2264\u2265~]) ?([-+.,\d].*)$|^([\d.,]+) ?\+$"
_BELOW_DETECTION = (
    r"(?i)^(?:(?:<|below) ?(?:l?lo[dq]|m?[dqr]l|l[dq]|detection(?: limit)?)"
    r"|b[dq]l|blq|lo[dq]|not detected|undetected|trace)$"
)
_NO_READING = r"(?i)^n[./]?d\.?$"  # not detected to some, and not determined to others
SHAPE = f"{BOUND}|(?:{_BELOW_DETECTION})|(?:{_NO_READING})"
_FEWEST_NUMBERS = 10  # with fewer different ones, a word among them is one more category
_MOST_WORDS = 5
_FEWEST_USES = 3  # a word that is used less may be a slip


def as_numbers(text: pl.Series) -> pl.Series:
    """A bound as its number, a reading below detection as 0, and no reading as null."""
    plain = text.str.replace(BOUND, "$1$2").str.replace(_BELOW_DETECTION, "0")
    return only(plain, ~text.str.contains(_NO_READING))


def are_ranges(text: pl.Series) -> bool:
    """Whether the bounds name classes, as `<=50` and `>50` do."""
    bounds = text.filter(text.str.contains(BOUND)).unique()
    below = bounds.str.contains("^[<\u2264]")
    numbers = as_numbers(bounds)
    return bool(numbers.filter(below).is_in(numbers.filter(~below).implode()).any())


def words_for_gaps(others: pl.Series, numbers: pl.Series) -> tuple[str, ...]:
    """The words, such as `refused`, that are used again and again among many different numbers."""
    if numbers.drop_nulls().n_unique() <= _FEWEST_NUMBERS or len(others) >= numbers.count():
        return ()
    words = others.filter(~others.str.contains(r"\d")).str.to_lowercase().alias("word")
    counts = words.value_counts()
    if len(counts) > _MOST_WORDS:
        return ()
    return tuple(sorted(counts.filter(pl.col("count") >= _FEWEST_USES)["word"]))
