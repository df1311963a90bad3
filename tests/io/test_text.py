"""Text files in the encodings that people save them in."""

import pytest

from convolt.io.text import read_lines


def lines_of(tmp_path, data):
    (tmp_path / "names").write_bytes(data)
    return [line for _, line in read_lines(tmp_path / "names")[0]]


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("control", ["\x01", "\x07", "\x1a", "\x1b[2J", "\x1f", "\x7f"])
def test_a_control_character_stays_in_its_line(tmp_path, control, encoding):
    assert lines_of(tmp_path, f"cat\na{control}b\n".encode(encoding)) == ["cat", f"a{control}b"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("\u72ac \u732b", "iso2022_jp"), ("cat \u0436\u0443\u043a and dog", "utf-16-le")],
)
def test_encodings_that_use_control_bytes_are_detected(tmp_path, text, encoding):
    assert lines_of(tmp_path, f"{text}\n".encode(encoding)) == [text]


@pytest.mark.parametrize("data", [b"a\0b\n", bytes(range(256))], ids=["a NUL", "every byte"])
def test_binary_data_is_refused(tmp_path, data):
    with pytest.raises(ValueError, match="is not text"):
        lines_of(tmp_path, data)
