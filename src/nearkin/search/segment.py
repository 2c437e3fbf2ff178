"""A run of stored rows that never changes, with whatever has been built to search it."""

from nearkin.search.inputs import Rows
from nearkin.search.request import Request
from nearkin.search.scan import Scan


class Segment:
    def __init__(self, data: Rows, first_row: int) -> None:
        self.data, self.first_row = data, first_row
        self.span = slice(first_row, first_row + data.shape[0])

    def search(self, request: Request) -> None:
        Scan().search(request)
