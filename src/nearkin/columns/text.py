"""Text as TF-IDF weights of its words and of pieces of them, in any script.

A term is a word, a pair of words, or a run of 3 to 5 letters in a word, so that inflections, typing
slips and glued codes still match. In scripts that put no spaces between words, runs have 1 to 3
characters. Terms are known by a 64-bit hash. Term 0 stands for all that the training rows lack.
"""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels import pool

_MOST_TERMS = 1 << 16
_LONGEST_TEXT = 4_000  # characters that are read of a cell
_VOCABULARY_CHARACTERS, _BLOCK_CHARACTERS = 6_000_000, 500_000
_WORD_WEIGHT = 2  # a word has about a dozen pieces, which would otherwise drown it
_SPACE, _BASE = ord(" "), np.uint64(0x9E3779B97F4A7C15)
_POWERS = np.cumprod(np.full(_LONGEST_TEXT + 4, _BASE))
# Thai, Lao, Tibetan, Myanmar and Khmer; then Chinese, Japanese and Korean, and emoji.
_UNSPACED = np.array([0x0E00, 0x10A0, 0x1780, 0x1800, 0x2600, 0xD7B0, 0xF900, 0xFB00, 0x1F000])


class _Spacing(dict[int, str]):
    """For `str.translate`: a mark or a symbol is a word of its own, and a control is a space."""

    def __missing__(self, code: int) -> str:
        kind = unicodedata.category(chr(code))[0]
        self[code] = " " if kind in "ZC" else f" {chr(code)} " if kind in "PS" else chr(code)
        return self[code]


_SPACING = _Spacing()


def tidy(text: str | None) -> str:
    """The words in one case, with a space between them."""
    folded = unicodedata.normalize("NFKC", (text or "")[:_LONGEST_TEXT]).casefold()
    return " ".join(folded.translate(_SPACING).split())[:_LONGEST_TEXT]


def _terms(texts: Sequence[str]) -> tuple[NDArray[np.int64], NDArray[np.uint64]]:
    """The text and the hash of each occurrence of a term. Only runs have even hashes."""
    joined = " " + "  ".join(texts) + " "
    letters = np.frombuffer(joined.encode("utf-32-le"), "<u4").astype(np.uint64)
    owners = np.repeat(np.arange(len(texts)), [len(text) + 2 for text in texts])
    is_letter = letters != _SPACE
    is_unspaced = (
        None if joined.isascii() else np.searchsorted(_UNSPACED, letters, "right") % 2 == 1
    )

    starts, ends = (np.flatnonzero(np.diff(is_letter)) + 1).reshape(-1, 2).T
    offsets = np.flatnonzero(is_letter) - np.repeat(starts, ends - starts)
    weighted = letters[is_letter] * _POWERS[offsets]
    words = np.add.reduceat(weighted, np.flatnonzero(offsets == 0))
    before = np.concatenate([words[:1], words[:-1]]) * (np.diff(owners[starts], prepend=-1) == 0)
    pairs = (before ^ (before >> 29)) * _BASE + ~words
    places, hashes = [starts, starts], [words * 2 + 1, pairs * 2 + 1]

    pieces, is_whole = letters, np.ones(len(letters), bool)
    for length in range(1, 6):
        if length > 1:
            pieces = pieces[:-1] * _BASE + letters[length - 1 :]
        if length > 2:  # a piece may begin or end with a space, but not hold one
            is_whole = is_whole[: len(pieces)] & is_letter[length - 2 : -1]
        if is_unspaced is None and length < 3:
            continue
        wanted = is_whole[: len(pieces)]
        if is_unspaced is not None and length != 3:
            wanted = wanted & (is_unspaced[: len(pieces)] == (length < 3))
        places.append(np.flatnonzero(wanted))
        hashes.append(pieces[places[-1]] * 2)
    return owners[np.concatenate(places)], np.concatenate(hashes)


def _blocks(texts: Sequence[str]) -> list[slice]:
    characters = sum(map(len, texts)) + 2 * len(texts)
    return pool.slices(len(texts), _BLOCK_CHARACTERS * len(texts) // max(characters, 1) + 1)


class Vocabulary(NamedTuple):
    hashes: NDArray[np.uint64]  # ascending; term i + 1 has hash i
    weights: NDArray[np.float32]  # of each term: the rarer, the higher

    @classmethod
    def fit(cls, texts: Sequence[str]) -> Self:
        """The commonest terms of those that two different tidy texts share, if any do."""
        distinct = sorted(set(texts))
        distinct = distinct[:: sum(map(len, distinct)) // _VOCABULARY_CHARACTERS + 1]
        seen = []
        for block in _blocks(distinct):
            owners, hashes = _terms(distinct[block])
            order = np.argsort(hashes + owners.astype(np.uint64) * _BASE)
            owners, hashes = owners[order], hashes[order]
            seen.append(
                hashes[
                    (np.diff(hashes, prepend=np.uint64(0)) != 0)
                    | (np.diff(owners, prepend=-1) != 0)
                ]
            )
        hashes, counts = np.unique_counts(np.sort(np.concatenate(seen)))
        order = np.lexsort((hashes, -counts))[:_MOST_TERMS]
        if len(hashes) > _MOST_TERMS // 4:
            order = order[counts[order] > 1]
        order = order[np.argsort(hashes[order])]
        rarity = 1 + np.log((1 + len(distinct)) / (1 + counts[order]))
        weights = rarity * np.where(hashes[order] % 2, _WORD_WEIGHT, 1)
        return cls(hashes[order], np.append(0, weights).astype(np.float32))

    def weigh(self, texts: Sequence[str]) -> Any:
        """A sparse row of length 1 for each tidy text. It always stores term 0, and that first."""
        from scipy.sparse import csr_array

        parts = [self._weigh(texts[block]) for block in _blocks(texts) or [slice(0)]]
        counts, terms, weights = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        )
        starts = np.zeros(len(texts) + 1, np.int32 if len(terms) < 2**31 else np.int64)
        np.cumsum(counts, out=starts[1:])
        return csr_array((weights, terms, starts), (len(texts), len(self.weights)))

    def _weigh(self, texts: Sequence[str]) -> tuple[NDArray[Any], ...]:
        owners, hashes = _terms(texts) if texts else (np.empty(0, np.int64), self.hashes[:0])
        order = np.argsort(hashes)  # looking them up in order stays in cache
        owners, hashes = owners[order], hashes[order]
        terms = np.searchsorted(self.hashes, hashes, "right")
        if len(self.hashes):
            terms[self.hashes[terms - 1] != hashes] = 0
        width, everyone = len(self.weights), np.arange(len(texts))
        keys = np.sort(np.concatenate([owners * width + terms, everyone * width]))
        firsts = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
        (rows, terms) = np.divmod(keys[firsts[:-1]], width)
        repeats = np.diff(firsts)

        is_unknown = terms == 0
        totals = np.bincount(owners, minlength=len(texts))
        unknown = np.where(totals > 0, (repeats[is_unknown] - 1) / np.maximum(totals, 1), 1)
        weights = np.sqrt(repeats) * self.weights[terms]
        squares = np.bincount(rows, weights * weights, len(texts))
        weights *= np.sqrt((1 - unknown * unknown) / np.where(squares > 0, squares, 1))[rows]
        weights[is_unknown] = unknown
        return (
            np.bincount(rows, minlength=len(texts)),
            terms.astype(np.int32),
            weights.astype(np.float32),
        )
