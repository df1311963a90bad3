"""The names by which errors and summaries call nodes."""

from contextvars import ContextVar

current_label: ContextVar[str] = ContextVar("current_label", default="")


class labelled:
    """A context in which new nodes get this label. An empty one leaves the outer label in force."""

    __slots__ = ("_text", "_token")

    def __init__(self, text: str) -> None:
        self._text = text

    def __enter__(self) -> None:
        self._token = current_label.set(self._text or current_label.get())

    def __exit__(self, *_: object) -> None:
        current_label.reset(self._token)
