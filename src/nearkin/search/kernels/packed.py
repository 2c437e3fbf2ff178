"""Rows of zeros and ones, 64 to a word, and the distances between them.

The counts are whole numbers, so each distance has the bits that `distance.py` gives the same rows
unpacked. A query may hold other values. It comes as two rows of bits: its cells that are not zero,
then those among them that are not one either.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.matrix import frozen
from nearkin.search.kernels.memory import Pointer, at
from nearkin.search.kernels.vectors import bits, count_bits, differs, lane_numbers, load, load_where

WORD = 64


class Bits:
    """Packed rows, with as much of an array's interface as searching needs."""

    dtype = np.dtype(np.uint8)  # of the values unpacked

    def __init__(self, words: NDArray[np.int64], width: int) -> None:
        self.words = words
        self.shape = len(words), width
        self.size, self.nbytes = len(words) * width, words.nbytes

    def __getitem__(self, rows: Any) -> "Bits":
        return Bits(self.words[rows], self.shape[1])

    def toarray(self) -> NDArray[np.uint8]:
        octets = np.ascontiguousarray(self.words).view(np.uint8)
        return np.unpackbits(octets, axis=1, count=self.shape[1], bitorder="little")


def words_for(count: int, width: int) -> NDArray[np.int64]:
    return np.empty((count, -(-width // WORD)), np.int64)


@kernel
def _pack(flags: NDArray[np.int8], width: int, words: NDArray[np.int64]) -> None:
    whole = width // WORD
    for row in range(words.shape[0]):
        source, target = at(flags, row * width), at(words, row * words.shape[1])
        for word in range(whole):
            some = load(source, word * WORD, WORD)
            target[word] = bits(differs(some, 0))
        if whole < words.shape[1]:
            some = load_where(source, whole * WORD, lane_numbers(WORD) < width - whole * WORD)
            target[whole] = bits(differs(some, 0))


def pack(flags: NDArray[np.bool_], words: NDArray[np.int64] | None = None) -> NDArray[np.int64]:
    """Each row of flags as words, the first column in the lowest bit."""
    words = words_for(*flags.shape) if words is None else words
    _pack(frozen(flags).view(np.int8), flags.shape[1], words)
    return words


def as_flags(rows: NDArray[Any]) -> NDArray[np.bool_] | None:
    """The rows as booleans, or None if they have a value other than 0 and 1."""
    if rows.itemsize == 1:
        return rows.view(bool) if rows.dtype == bool or rows.view(np.uint8).max() <= 1 else None
    flags = rows != 0
    return flags if (flags == rows).all() else None


def planes(rows: Any) -> NDArray[np.int64]:
    """For each of any dense rows, the words of its non-zero cells and of its non-binary ones."""
    if isinstance(rows, np.ndarray) and rows.dtype != bool:
        present = rows != 0
        return np.stack([pack(present), pack(present & (rows != 1))], axis=1)
    words = rows.words if isinstance(rows, Bits) else pack(rows)
    return np.stack([words, np.zeros_like(words)], axis=1)


def _hamming(row: Pointer, query: Pointer, words: int, width: float) -> float:
    differing = 0
    for word in range(words):
        differing += count_bits((row[word] ^ query[word]) | query[words + word])
    return differing / width


def _jaccard(row: Pointer, query: Pointer, words: int, width: float) -> float:
    differing = either = 0
    for word in range(words):
        differing += count_bits(row[word] ^ query[word])
        either += count_bits(row[word] | query[word])
    return differing / max(either, 1)


@functools.cache
def definition(metric: str) -> Callable[..., float]:
    return inline({"hamming": _hamming, "jaccard": _jaccard}[metric])
