"""Polars' threads do not survive a fork, and a child that gives them work waits for ever."""

import os

_first_user: int | None = None


def claim_polars() -> None:
    """Call before work on a table or a graph."""
    global _first_user
    _first_user = _first_user or os.getpid()
    if _first_user != os.getpid():
        raise RuntimeError(
            "tables and graphs cannot be used in a process that was forked after they were: "
            'start workers with multiprocessing.get_context("spawn"), or use threads'
        )
