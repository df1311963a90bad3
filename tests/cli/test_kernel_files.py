"""Kernel files, as people save them."""

import numpy as np
import pytest

from convolt.cli.kernels import find_kernels

KERNEL = [[0.25, -1, 2], [0, 1.5, -0.125]]
PLAIN = "0.25 -1 2\n0 1.5 -0.125\n"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "# title\n\n  0.25   -1\t2  # note\r\n  0  1.5 \t -0.125",
        "0.25,-1,2\r0,1.5,-0.125\r",
        "0.25, -1, 2,\n0, 1.5, -0.125,\n,,,\n",
        "0,25;-1;2\n0;1,5;-0,125\n",
        "sep=;\r\n0,25;-1;2\r\n0;1,5;-0,125\r\n",
        "0,25\t-1\t2\n0\t1,5\t-0,125\n",
        '"0,25","-1","2"\n"0","1,5","-0,125"\n',
        "1/4 \N{MINUS SIGN}1 +2\n0 15e-1 -1/8\n",
        "0.25,\N{MINUS SIGN}1,2\n0,1.5,\N{MINUS SIGN}0.125\n",
        str(KERNEL),
        np.array2string(np.array(KERNEL), max_line_width=12),
        "[0.25 -1 2; 0 1.5 -0.125]",
        "[0.25, -1, 2\n 0, 1.5, -0.125]",
    ],
)
def test_text_forms(tmp_path, text):
    (tmp_path / "kernel.txt").write_bytes(text.encode())
    assert find_kernels(str(tmp_path / "kernel.txt")).tolist() == [KERNEL]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    (tmp_path / "kernel.txt").write_text("# Schärfen für Fotos\n" + PLAIN, encoding)
    assert find_kernels(str(tmp_path / "kernel.txt")).tolist() == [KERNEL]


@pytest.mark.parametrize(
    ("array", "want"),
    [
        (np.array(KERNEL, ">f2", order="F"), KERNEL),
        (np.array([[KERNEL]]), KERNEL),
        (np.array([1, 2, 1], np.int8), [[1, 2, 1]]),
    ],
)
def test_array_files(tmp_path, array, want):
    np.save(tmp_path / "kernel.npy", array)
    assert find_kernels(str(tmp_path / "kernel.npy")).tolist() == [want]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no numbers"),
        ("1 2 3\n\n4 5\n", "line 3: 2 numbers, expected 3"),
        ("1,2,3\n4,,6\n", "line 2: '' is not a number"),
        ("my kernel\n1 2\n", "line 1: 'my' is not a number"),
        ("0,5 0,25\n", "line 1: '5 0' is not a number"),
        ("#DIV/0!,2\n3,4\n", "line 1: '#DIV/0!' is not a number"),
        ("1 1/0", "'1/0' is not a number"),
        ("1 nan", "expected finite numbers"),
        ("1 " * 1002, "expected 1 to 1001 rows and columns"),
        (np.ones((3, 3, 3)), r"has shape \(3, 3, 3\)"),
        (np.ones((3, 3), complex), "holds complex128"),
        (np.array([{}]), "is not a .npy file of numbers"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, content, message):
    path = tmp_path / ("kernel.txt" if isinstance(content, str) else "kernel.npy")
    path.write_text(content) if isinstance(content, str) else np.save(path, content)
    with pytest.raises(ValueError, match=f"{path.name}.*{message}"):
        find_kernels(str(path))


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(
        ValueError, match="kernel is 'sobl', expected a file or one of gaussian, blur"
    ):
        find_kernels("sobl")
