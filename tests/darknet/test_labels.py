"""The class that a picture's path gives it."""

import re
from pathlib import Path

import pytest

from convolt.darknet import Network
from convolt.darknet.training.datasets import read_data_set
from convolt.darknet.training.labels import labels_from_paths
from tests.support.darknet_files import cfg_text

DIGITS = "0,1,2,3,4,5,6,7,8,9,10"


def labelled(names, paths, spare=()):
    classes = names.split(",")
    found = labels_from_paths(list(map(Path, paths.split())), [*classes, *spare], len(classes))
    return ",".join(classes[number] for number in found)


@pytest.mark.parametrize(
    ("names", "paths", "want"),
    [
        # A folder decides.
        ("rain,sun", "sun/train_3.png rain/sun.png sun/2020/rain.png", "sun,rain,sun"),
        (DIGITS, "3/7.png 10/1.png /mnt/disk2/0/0005.png", "3,10,0"),
        ("a,A", "a/A.png A/a.png", "a,A"),
        ("thé,café", "the\N{COMBINING ACUTE ACCENT}/café.png", "thé"),
        # Then whole words.
        ("rain,sun", "train/sun_1.png train/rain2.png Sun/train_3.png", "sun,rain,sun"),
        (DIGITS, "00123_7.png img10.png 5.jp2", "7,10,5"),
        ("cat,dog", "a/cat-vs-dog/cat.1.jpg b/cat-vs-dog/dog.1.jpg", "cat,dog"),
        ("dog,hot dog", "hot_dog_1.png Hot-Dog/2.png dog_3.png", "hot dog,hot dog,dog"),
        ("C,C#,c", "C#_1.png C_1.png c_1.png", "C#,C,c"),
        ("_3,_5", "3_5.png", "_5"),
        # Then pieces.
        ("cat,bobcat,dog", "dogs/x/1.png bobcats/1.png tomcat.png", "dog,bobcat,cat"),
        ("猫,狗", "图片/小猫1.jpg 图片/小狗1.jpg", "猫,狗"),
        ("/a/,/b/", "x/a/b.png", "/a/"),
    ],
)
def test_folders_come_before_words_and_words_before_pieces(names, paths, want):
    assert labelled(names, paths) == want


@pytest.mark.parametrize(
    ("names", "paths", "want"),
    [
        ("train,cat", "train/train/1.png train/cat/1.png", "train,cat"),
        ("cat,dog", "cat_project/cat_1.png cat_project/dog_1.png", "cat,dog"),
        ("rain,sun", "train/rainy.png train/sunny.png", "rain,sun"),
    ],
)
def test_an_outer_folder_is_overruled_with_a_warning(names, paths, want):
    message = f"1 of the paths name more than one class.*{paths.split()[1]} is labelled"
    with pytest.warns(UserWarning, match=message):
        assert labelled(names, paths) == want


@pytest.mark.parametrize(
    ("names", "paths", "held"),
    [
        ("cat,dog", "cats_dogs/1.png", "'cat' and 'dog'"),
        ("cat,dog", "cat_and_dog.png", "'cat' and 'dog'"),
        (DIGITS, "class7/3.png class8/3.png", "'3' and '7'"),
        ("rain,sun", "sunny/train_1.png rainy/train_1.png", "'rain' and 'sun'"),
        ("crane,crane", "crane/1.png", "'crane' and 'crane'"),
        ("n,p", "x.png", "no class name"),
    ],
)
def test_a_path_without_one_class_is_refused(names, paths, held):
    message = f"{paths.split()[0]} has no single class: its path holds {held};"
    with pytest.raises(ValueError, match=re.escape(message)):
        labelled(names, paths)


def test_the_refusal_names_the_list_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.cfg").write_text(cfg_text("connected output=2 | softmax"))
    Path("pets.data").write_text("classes=2\ntrain=pets.list\nlabels=pets.names\n")
    Path("pets.names").write_text("cat\ndog\n")
    Path("pets.list").write_text("hen/1.png\n")
    with pytest.raises(ValueError, match=r"pets\.list: .*1\.png has no single class"):
        read_data_set(Path("pets.data"), Network("net.cfg"), 0)


def test_a_spare_name_is_not_taken_for_a_class_inside_it():
    assert labelled("cat,dog", "train/cat.1.png", spare=["train"]) == "cat"
    with pytest.raises(ValueError, match="is of 'bobcat', which is past the first 2 names"):
        labelled("cat,dog", "bobcat/1.png", spare=["bobcat"])
