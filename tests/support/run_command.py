"""Runs the `convolt` command in this process."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import pytest

from convolt.cli import main


def run(*arguments):
    """The exit status or message, and what was printed."""
    printed = io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["convolt", *map(str, arguments)]),
        redirect_stdout(printed),
        redirect_stderr(printed),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    return stop.value.code, printed.getvalue()
