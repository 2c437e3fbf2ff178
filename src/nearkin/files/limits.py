"""The largest inputs that are read. Each is checked before the memory for it is asked for."""

from nearkin.files.errors import FileError

MAX_FILE_BYTES = 16 << 30  # for a file that is read whole, or unpacked; batches have no limit
MAX_CELLS = 4_000_000_000
MAX_DENSE_CELLS = 250_000_000  # for formats that leave out zeros or keys, but are held in full
# A sheet is held as a rectangle. Beyond a small one, it may have this many cells for each in use.
SMALL_SHEET_CELLS, MAX_SPREAD = 1_000_000, 50
MAX_COLUMNS = 100_000
MAX_LINE_CHARACTERS = 16 << 20
# Tables shrink 3 to 30 times, and mostly-zero ones about 200; deflate can reach 1,032.
MAX_EXPANSION = 400
ALWAYS_UNPACKED_BYTES = 256 << 20


def check_bytes(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise FileError(f"{name} is over the limit of {MAX_FILE_BYTES >> 30} GiB: split it")


def check_unpacked(name: str, packed: int, unpacked: int) -> None:
    check_bytes(f"{name}, unpacked,", unpacked)
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * packed):
        raise FileError(
            f"{name} unpacks to over {MAX_EXPANSION} times its size, which is the limit: "
            "if you trust it, save it without compression"
        )


def check_line(name: str, characters: int) -> None:
    if characters > MAX_LINE_CHARACTERS:
        raise FileError(
            f"{name} has a line over the limit of {MAX_LINE_CHARACTERS:,} characters: "
            "save it with one row to a line"
        )


def check_dense(name: str, rows: int, columns: int) -> None:
    if rows * columns > MAX_DENSE_CELLS:
        raise FileError(
            f"{name} has {rows:,} rows or more of {columns:,} columns, over the limit of "
            f"{MAX_DENSE_CELLS:,} cells: give it to nearkin.knn as a sparse matrix"
        )


def check_columns(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise FileError(
            f"{name} has {columns:,} columns, over the limit of {MAX_COLUMNS:,}: "
            "keep wide vectors in one list column, or in a .npz file"
        )


def check_cells(name: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise FileError(f"{name} has {cells:,} cells, over the limit of {MAX_CELLS:,}: split it")
