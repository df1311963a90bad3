"""What the scopes and guards of other frameworks are built from."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def temporarily_set(owner: object, attribute: str, value: object) -> Iterator[None]:
    """A context in which the attribute has this value. The old one is restored afterwards."""
    old = getattr(owner, attribute)
    setattr(owner, attribute, value)
    try:
        yield
    finally:
        setattr(owner, attribute, old)
