"""Weka's ARFF and libsvm's format, both read by scikit-learn."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from nearkin.files import decoding, limits
from nearkin.files.cells import whole_as_integers
from nearkin.files.errors import FileError, reading_as, reason
from nearkin.files.source import Source
from nearkin.files.table import Table

_ATTRIBUTE = re.compile(
    r"""(?i)\s*@attribute\s+("[^"]*"|'(?:[^'\\]|\\.)*'|[^\s{]+)\s*(\{.*\}|\w+)""", re.DOTALL
)


def read_arff(source: Source) -> Table:
    """Cells stay text, as in a delimited file, so that no long number is rounded."""
    from nearkin.sklearn_private import arff

    name = source.name
    rows: list[int] = []
    number = width = 0

    def lines(text: Iterator[str]) -> Iterator[str]:
        nonlocal number, width
        is_data = False
        for number, line in enumerate(text, 1):
            line = line.lstrip("\ufeff").strip()
            if is_data and line and not line.startswith("%"):
                rows.append(number)
                limits.check_dense(name, len(rows), width)
            elif declared := _ATTRIBUTE.match(line):
                column, kind = declared.groups()
                width += 1
                limits.check_columns(name, width)
                is_plain = kind[0] != "{" and kind.lower() != "relational"
                line = f"@attribute {column} {'string' if is_plain else kind}"
            elif line.lower().startswith("@relation"):
                line = "@relation table"
            is_data |= line.lower().startswith("@data")
            yield line

    with decoding.text_of(source) as stream:
        try:
            found = arff.load(lines(decoding.lines_of(stream, name)))
        except arff.ArffException as error:
            error.line = number
            raise FileError(f"{name}, line {number}: {reason(error)} Correct that line") from error
    frame = pl.DataFrame(
        found["data"], {column: pl.String for column, _ in found["attributes"]}, orient="row"
    )
    return Table(frame, np.array(rows, np.int64), name)


def read_libsvm(source: Source) -> Table:
    """The label is `y`, and the features are the vector `X`, in which each has its own number."""
    from sklearn.datasets import load_svmlight_file

    name = source.name
    with open(source.path, "rb") as stream:
        rows = [number for number, line in enumerate(stream, 1) if line.split(b"#")[0].strip()]
        stream.seek(0)
        with reading_as(name, "libsvm's format", ValueError, OverflowError):
            # Guessing where the numbers start could shift the columns of one file against another.
            matrix, labels = load_svmlight_file(stream, zero_based=True)
    limits.check_dense(name, *matrix.shape)
    frame = pl.DataFrame({"y": whole_as_integers(pl.Series(labels)), "X": matrix.toarray()})
    return Table(frame, np.array(rows, np.int64), name, is_sparse=True)
