"""Compare the planner's choice with every strategy forced, on each batch workload.

python benchmarks/planner.py [TEXT]...
"""

import sys

from measuring import apart, duration
from peers import inputs, measure
from workloads import WORKLOADS

import nearkin
from nearkin.search.strategies.planner import STRATEGIES

HOPELESS_WIDTHS = {"tree": range(65, 10**6), "projection": range(64)}
SCANS = ("scan", "products")  # which are forced only where they would be quick


def main():
    print("| Workload | Chosen | Automatic | Forced | Over the best |\n|---|---|---|---|---|")
    for name, workload in WORKLOADS.items():
        wanted = not sys.argv[1:] or any(text.lower() in name.lower() for text in sys.argv[1:])
        if workload.mode != "batch" or not wanted:
            continue
        X, Q = inputs(workload)
        chosen = nearkin.Index(X, workload.metric).plan(Q, workload.k).strategy
        forced = {}
        for strategy in STRATEGIES:
            if X.shape[1] in HOPELESS_WIDTHS.get(strategy, ()):
                continue
            try:
                plan = nearkin.Index(X, workload.metric, strategy=strategy).plan(Q, workload.k)
            except ValueError:
                continue
            if strategy not in SCANS or plan.query_seconds * Q.shape[0] < 0.5:
                forced[strategy] = apart(measure, name, "nearkin", strategy=strategy)[0]
        automatic = apart(measure, name, "nearkin")[0]
        times = ", ".join(f"{strategy} {duration(taken)}" for strategy, taken in forced.items())
        excess = automatic / min(forced.values()) - 1
        print(
            f"| {name} | {chosen} | {duration(automatic)} | {times} | {excess:+.0%} |", flush=True
        )


if __name__ == "__main__":
    main()
