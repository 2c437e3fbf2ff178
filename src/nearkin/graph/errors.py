"""The errors that are raised on purpose, so that a query can tell them from faults of ours."""


class GraphError(ValueError):
    """The nodes, or what is asked of them, cannot be used. `row` is the value at fault, if any."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


class GraphTypeError(GraphError, TypeError):
    """A value is of the wrong type."""
