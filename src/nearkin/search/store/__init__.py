"""Where an index keeps its rows."""

from nearkin.search.store.snapshots import Snapshot, Store, concatenate

__all__ = ["Snapshot", "Store", "concatenate"]
