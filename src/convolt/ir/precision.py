"""Whether float32 layers may run on 16-bit integers."""

from convolt.arguments import one_of

PRECISIONS = "highest", "high"
_HIGH = "+high"


def request(algorithm: str, precision: str) -> str:
    """An algorithm and a precision in one string, as the backends and the core take them.

    Raises:
        ValueError: There is no such precision.
    """
    is_high = one_of("precision", precision, PRECISIONS) == "high"
    return algorithm + _HIGH if is_high and algorithm in ("auto", "direct") else algorithm


def allows_integers(requested: str) -> bool:
    """Whether such a string has the precision "high"."""
    return requested.endswith(_HIGH)
