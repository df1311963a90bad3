"""Sections of options, as in a cfg or a data file. Every complaint names the file and the line."""

import math
import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from convolt.arguments import MAX_INTEGER
from convolt.io.text import QUOTES, read_lines

# Thirty times the deepest public network.
MAX_LAYERS = 20_000
# Darknet has under a hundred keys for any section, and its longest values are lists of anchors.
MAX_OPTIONS, MAX_CHARACTERS = 500, 5_000
# Far past the largest batches that have been trained with.
MAX_BATCH = 1 << 20

_ALIASES = {
    "network": "net",
    "conv": "convolutional",
    "conn": "connected",
    "max": "maxpool",
    "avg": "avgpool",
    "soft": "softmax",
    "local_avg": "local_avgpool",
}
_WHOLE = re.compile(r"[-+]?\d{1,30}")
NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?")
_OFF = re.compile(r"[0.]*|none")
_SUFFIX = re.compile(r"(\.0*)?f?")
_IGNORED = re.compile(rf"[\s{QUOTES}]|[#;].*")


@dataclass
class Section:
    path: Path
    kind: str
    line: int
    options: dict[str, tuple[str, int]] = field(default_factory=dict)
    """Each value with its line."""
    lacking: list[str] = field(default_factory=list)
    """What to say when training starts."""
    defaults: dict[str, str | None] = field(default_factory=dict)
    """Of each key that means something here. None if it has none, or has not been read yet."""
    _added: int = 0

    def add(self, key: str, value: str, line: int) -> None:
        self._added += 1
        if self._added > MAX_OPTIONS or len(key + value) > MAX_CHARACTERS:
            raise ValueError(
                f"{self.path}, line {line}: past the limit of {MAX_OPTIONS} options in a section, "
                f"or of {MAX_CHARACTERS:,} characters in one"
            )
        if key in self.options:
            first = self.options[key][1]
            warnings.warn(
                f"{self.path}, line {line}: {key} is repeated, and line {first} holds", stacklevel=2
            )
        self.options.setdefault(key, (value, line))

    def about(self, key: str | None = None) -> str:
        """The start of a message."""
        if key is None or key not in self.options:
            return f"{self.path}, line {self.line}: [{self.kind}]"
        value, line = self.options[key]
        return f"{self.path}, line {line}: {key}={value:.60}"

    def text(self, key: str, default: str | None = None) -> str:
        self.defaults[key] = default
        if key in self.options:
            return self.options[key][0]
        if default is None:
            raise ValueError(f"{self.about()} needs {key}=")
        return default

    def choice(self, key: str, default: str, choices: Collection[str]) -> str:
        if (value := self.text(key, default)) not in choices:
            raise ValueError(f"{self.about(key)} is not offered; there are {', '.join(choices)}")
        return value

    def _number(self, key: str, text: str, pattern: re.Pattern[str]) -> str:
        """Darknet reads as far as the text is a number."""
        if not (found := pattern.match(text)):
            raise ValueError(f"{self.about(key)}, expected a number")
        if not _SUFFIX.fullmatch(text, found.end()):
            warnings.warn(f"{self.about(key)} is read as {found[0]}", stacklevel=2)
        return found[0]

    def whole(
        self, key: str, default: int | None = None, minimum: int = 0, maximum: int = MAX_INTEGER
    ) -> int:
        text = self.text(key, None if default is None else str(default))
        if not minimum <= (value := int(self._number(key, text, _WHOLE))) <= maximum:
            raise ValueError(f"{self.about(key)}, expected {key} from {minimum} to {maximum}")
        return value

    def real(self, key: str, default: float, above: float = -math.inf) -> float:
        value = float(self._number(key, self.text(key, str(default)), NUMBER))
        if not above < value < math.inf:
            bound = "" if above == -math.inf else f" above {above}"
            raise ValueError(f"{self.about(key)}, expected a finite number{bound}")
        return value

    def flag(self, key: str, default: bool = False) -> bool:
        return bool(self.whole(key, int(default), -MAX_INTEGER))

    def wholes(self, key: str, default: str | None = None) -> list[int]:
        parts = self.text(key, default).split(",")
        return [int(self._number(key, part, _WHOLE)) for part in parts if part]

    def reals(self, key: str, default: str | None = None) -> list[float]:
        parts = self.text(key, default).split(",")
        return [float(self._number(key, part, NUMBER)) for part in parts if part]

    def _switched_on(self, keys: str, off: float = 0) -> list[str]:
        def is_on(value: str) -> bool:
            return float(value) != off if NUMBER.fullmatch(value) else not _OFF.fullmatch(value)

        given = (key for key in keys.split() if key in self.options)
        return [key for key in given if is_on(self.text(key, str(off)))]

    def refuse(self, keys: str, off: float = 0) -> None:
        """Options that would change the result."""
        for key in self._switched_on(keys, off):
            raise ValueError(f"{self.about(key)} is not offered in [{self.kind}]")

    def lack_in_training(self, keys: str, off: float = 0) -> None:
        self.lacking += (
            f"{self.about(key)} is not offered, and training goes on without it"
            for key in self._switched_on(keys, off)
        )

    def accept(self, keys: str) -> None:
        """Options that are read later, or that change nothing on Darknet's CPU path."""
        for key in keys.split():
            self.defaults.setdefault(key, None)

    def warn_of_unknown(self) -> None:
        for key in self.options:
            if key not in self.defaults:
                warnings.warn(f"{self.about(key)} means nothing in [{self.kind}]", stacklevel=2)


def read_cfg(path: Path) -> list[Section]:
    sections: list[Section] = []
    for number, written in read_lines(path)[0]:
        line = _IGNORED.sub("", written).lower()
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            sections.append(Section(path, _ALIASES.get(line[1:-1], line[1:-1]), number))
            if len(sections) > MAX_LAYERS + 1:
                raise ValueError(f"{path} has more than the limit of {MAX_LAYERS:,} layers")
        elif key and equals and sections:
            sections[-1].add(key, value, number)
        elif line:
            expected = "a [section] or key=value" if sections else "[net]"
            raise ValueError(f"{path}, line {number}: found {written[:60]!r}, expected {expected}")
    if len(sections) < 2 or sections[0].kind != "net":
        raise ValueError(f"{path} does not have [net] first, followed by layers")
    return sections
