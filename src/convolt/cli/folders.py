"""Commands that take one picture, or a folder of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from convolt.cli.terminal import complain
from convolt.io.picture_files import picture_files


class Pictures:
    """The pictures of a run. In a folder, one that fails is reported and the rest are done."""

    def __init__(self, source: Path) -> None:
        self.is_folder = source.is_dir()
        self.paths = picture_files(source) if self.is_folder else [source]
        if not self.paths:
            raise ValueError(f"{source} has no pictures")
        self.failures = 0

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A context for the work on one picture."""
        try:
            yield
        except (ValueError, OSError) as error:
            if not self.is_folder:
                raise
            complain(error)
            self.failures += 1

    def check(self) -> None:
        """Raises ValueError if any has failed."""
        if self.failures:
            raise ValueError(f"{self.failures} of {len(self.paths)} pictures failed")
