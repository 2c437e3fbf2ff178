"""Read once, at import, as OpenMP does: a local Dask cluster later sets it for its workers."""

import os

OPENMP_LIMIT = os.environ.get("OMP_NUM_THREADS", "")
