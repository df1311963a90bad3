"""`unique_name`: the counters that give variables and layers names such as "conv2d_0"."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from convolt.compat.contexts import temporarily_set

__all__ = ["generate", "guard"]


class _Generator:
    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.counts: Counter[str] = Counter()


class _Current:
    generator = _Generator()


def generate(key: str) -> str:
    generator = _Current.generator
    number = generator.counts[key]
    generator.counts[key] += 1
    return f"{generator.prefix}{key}_{number}"


@contextmanager
def guard(new_generator: str | None = None) -> Iterator[None]:
    """A context in which names are counted from zero again, and start with this prefix."""
    with temporarily_set(_Current, "generator", _Generator(new_generator or "")):
        yield
