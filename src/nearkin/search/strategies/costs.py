"""What work costs: strategies count it in named units, and `costs.json` prices each unit.

Prices are seconds of one core, fitted by `benchmarks/costs.py`. Each tile has its own.
"""

import json
import math
from pathlib import Path
from typing import TypeAlias

from nearkin.search.inputs import Rows, is_sparse
from nearkin.search.kernels.packed import Bits
from nearkin.search.metrics import Metric, Space

Work: TypeAlias = dict[str, float]

PRICES_PATH = Path(__file__).with_suffix(".json")
PRICES: dict[str, float] = json.loads(PRICES_PATH.read_text("utf-8"))
CACHE_BYTES = 1 << 21


def seconds(work: Work) -> float:
    total = 0.0
    for unit, amount in work.items():  # a generator would double what planning a small search takes
        total += PRICES[unit] * amount
    return total


def together(*parts: Work) -> Work:
    work: Work = {}
    for part in parts:
        for unit, amount in part.items():
            work[unit] = work.get(unit, 0) + amount
    return work


def streaming(size: float, batch: int) -> Work:
    """One query's share of reading `size` bytes in order, once for its batch."""
    return {"memory: byte": size / batch if size > CACHE_BYTES else 0}


def candidates(k: float, rows: int) -> float:
    """How many rows, met in no particular order, are for a time among the k nearest."""
    return min(k * (math.log(rows / k + 1) + 1), rows)


def calling(strategy: str, batch: int) -> Work:
    """One query's share of the Python around a search, of which a single query has less."""
    return {f"{strategy}: single call": 1} if batch == 1 else {f"{strategy}: call": 1 / batch}


def measuring(data: Rows, metric: Metric, rows: float, *, scattered: bool = False) -> Work:
    """Measuring rows that are in cache, or with `scattered`, rows picked from anywhere."""
    geometry, values = metric.geometry, data.shape[1]
    if geometry.is_transcendental:
        unit, values = "power", max(2 * data.nnz / data.shape[0] if is_sparse(data) else values, 8)
    elif is_sparse(data):
        unit, values = "sparse value", 2 * data.nnz / data.shape[0]
    elif isinstance(data, Bits):
        unit = "bit"
    else:
        unit = "cosine value" if geometry.space is Space.DIRECTION else "value"
    work = {"measure: row": rows, f"measure: {unit}": rows * values}
    if scattered and (size := stored_bytes(data)) > CACHE_BYTES:
        work |= {"memory: row": rows, "memory: scattered byte": rows * size / data.shape[0]}
    return work


def stored_bytes(data: Rows) -> int:
    return data.data.nbytes + data.indices.nbytes if is_sparse(data) else data.nbytes
