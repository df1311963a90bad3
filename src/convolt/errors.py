"""The errors that convolt adds to Python's own."""


class ShapeError(ValueError):
    """An array's shape does not fit the other arrays or the options."""
