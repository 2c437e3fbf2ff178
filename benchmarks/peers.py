"""Time nearkin beside other exact libraries, check its answers, and print ratios and peak memory.

    python benchmarks/peers.py [--only TEXT]... [--record FILE] [--chart docs/ratios.svg]

Each contender runs in a process of its own, on the same float32 input and all cores. After a
warm-up it gets the best of several runs of building plus searching. Needs Linux, for memory.
With `--record`, results gather in a file, so the table and chart can be made a few rows at a time.
"""

import argparse
import ctypes
import json
import os
import time
from pathlib import Path

import numpy as np
from charts import draw
from contenders import CONTENDERS
from measuring import apart, duration, memory
from workloads import WORKLOADS

RUNS, ENOUGH_SECONDS = (2, 25), 0.6
CHECKED_QUERIES = 100


def inputs(workload):
    data = workload.data()
    return data.train, None if workload.mode == "self" else data.test[: workload.queries]


def measure(name, contender, **options):
    """Best seconds, megabytes added at the peak, and the answers."""
    workload, build = WORKLOADS[name], CONTENDERS[contender]
    X, Q = inputs(workload)
    if contender == "FAISS binary":
        X, Q = np.packbits(X, axis=1), np.packbits(Q, axis=1)
    one_by_one = workload.mode in ("single", "call")

    def run(search=None):
        search = search or build(X, workload.metric, workload.k, **options)
        return [search(Q[i : i + 1]) for i in range(len(Q))] if one_by_one else search(Q)

    if workload.mode == "self":
        build(X, workload.metric, workload.k, **options)(X[:5000])
    elif not one_by_one and not contender.startswith("nearkin"):
        build(X, workload.metric, workload.k, **options)(Q[:500])
    else:
        run()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    resident, times = memory("VmRSS"), []
    kept = build(X, workload.metric, workload.k, **options) if one_by_one else None
    while len(times) < RUNS[0] or (len(times) < RUNS[1] and sum(times) < ENOUGH_SECONDS):
        start = time.perf_counter()
        answers = run(kept)
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            megabytes = memory("VmHWM") - resident
    return min(times) / (len(Q) if one_by_one else 1), megabytes, answers


def check(name, answers):
    """Compare some answers with SciPy's float64 distances. Rows may differ only where they tie."""
    from scipy.spatial.distance import cdist

    workload = WORKLOADS[name]
    X, Q = inputs(workload)
    asked = np.unique(np.linspace(0, len(answers) - 1, CHECKED_QUERIES).astype(int))
    queries = (X if Q is None else Q)[asked]
    if isinstance(X, np.ndarray):
        exact = cdist(queries, X, workload.metric.replace("manhattan", "cityblock"))
    else:
        from sklearn.metrics.pairwise import cosine_distances

        exact = cosine_distances(queries.astype(float), X.astype(float))
    for query, distances in zip(asked, exact, strict=True):
        if Q is None:
            distances[query] = np.inf
        best = np.argsort(distances, kind="stable")[: workload.k]
        if workload.mode == "call":
            assert answers[query] == int((best % 2).sum() > workload.k / 2), (name, query)
        else:
            rows = np.ravel(answers[query])
            assert len(set(rows)) == workload.k, (name, query)
            np.testing.assert_allclose(distances[rows], distances[best], rtol=1e-13, atol=1e-14)


def compare(name):
    """Our seconds and megabytes, then each peer's with its name, fastest first."""
    workload = WORKLOADS[name]
    ours = "nearkin.knn" if workload.mode == "call" else "nearkin"
    seconds, megabytes, answers = apart(measure, name, ours)
    peers = sorted((*apart(measure, name, peer)[:2], peer) for peer in workload.peers)
    apart(check, name, answers)
    return seconds, megabytes, peers


def table_row(name, seconds, megabytes, peers):
    ratio, target = peers[0][0] / seconds, WORKLOADS[name].target
    best, *others = [f"{peer} {duration(taken)}" for taken, _, peer in peers]
    return (
        f"| {name} | {duration(seconds)} | {best} | {ratio:.1f}x "
        f"| {target:g}x{'' if ratio >= target else ' (missed)'} "
        f"| {megabytes:.0f}, {peers[0][1]:.0f} | {', '.join(others)} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", action="append", help="workloads whose name has this text")
    parser.add_argument("--record", type=Path, help="keep results here, and reuse those it has")
    parser.add_argument("--chart", type=Path, help="draw the ratios to this file")
    parser.add_argument("--keep-blas-settings", action="store_true", help="such as its CPU type")
    options = parser.parse_args()
    for setting in () if options.keep_blas_settings else ("CORETYPE", "L2_SIZE"):
        os.environ.pop(f"OPENBLAS_{setting}", None)
    recorded = options.record and options.record.exists()
    results = json.loads(options.record.read_text()) if recorded else {}

    print("| Workload | nearkin | Fastest peer | Ratio | Target | MB: ours, peer's | Other peers |")
    print("|---|---|---|---|---|---|---|")
    ratios = {}
    for name in WORKLOADS:
        if options.only and not any(text.lower() in name.lower() for text in options.only):
            continue
        if name not in results:
            results[name] = compare(name)
        if options.record:
            options.record.write_text(json.dumps(results))
        seconds, _, peers = results[name]
        ratios[name] = peers[0][0] / seconds
        print(table_row(name, *results[name]), flush=True)
    if options.chart:
        label = "Speed relative to the fastest exact peer, or the bare product"
        draw(ratios, options.chart, label, 1, " %.1fx")


if __name__ == "__main__":
    main()
