"""What a program is told about the names that a front end lacks."""

import pytest

import convolt.paddle as paddle
import convolt.tf1 as tf
from convolt.compat.launcher import launch


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("from convolt.tf1 import keras", "does not offer 'keras': Keras is not part"),
        ("from convolt.tf1.nn import conv3d", "convolt.tf1.nn does not offer 'conv3d'"),
        ("from convolt.tf1.layers import conv3d", "does not offer 'conv3d'"),
        ("from convolt.tf1.contrib.slim import nets", "does not offer 'nets'"),
        ("from convolt.paddle import Model", "paddle.Model is not part"),
    ],
)
def test_an_import_keeps_the_message(statement, message):
    with pytest.raises(ImportError, match=message):
        exec(statement)


def test_what_stays_out_says_so():
    assert not hasattr(paddle, "Model")
    for name, message in (
        ("estimator", "Estimators"), ("FIFOQueue", "queues"), ("train.shuffle_batch", "queues"),
        ("train.string_input_producer", "queues"),
    ):  # fmt: skip
        with pytest.raises(AttributeError, match=message):
            eval(f"tf.{name}", {"tf": tf})


SCRIPT = """\
import tensorflow.compat.v1 as tf
from tensorflow.contrib import rnn, slim as s
from nets import model

layers = tf.layers
raise SystemExit(layers.conv3d(tf.keras.Input(), tf.nn.relu(s.conv2d(1, odd=2, scope="a"))))

def unrelated(tf):
    return tf.anything, layers.conv3d
"""


def test_check_lists_all_that_a_program_lacks_and_runs_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nets").mkdir()
    (tmp_path / "script.py").write_text(SCRIPT, "utf-8-sig")
    (tmp_path / "nets/model.py").write_text("from . import model, parts")
    (tmp_path / "nets/parts.py").write_text("import tensorflow\ntensorflow.data.Dataset.window")
    with pytest.raises(SystemExit, match="1"):
        launch("tensorflow", "convolt.tf1", ["--check", "script.py"])
    assert capsys.readouterr().out.replace(f"{tmp_path}/", "").splitlines() == [
        "script.py:2: convolt.tf1.contrib does not offer 'rnn'",
        "script.py:6: convolt.tf1.layers does not offer 'conv3d'",
        "script.py:6: convolt.tf1 does not offer 'keras': Keras is not part of convolt; build with "
        "tf.layers or slim",
        "script.py:6: s.conv2d: convolt does not offer the argument 'odd'",
        "nets/parts.py:2: convolt.tf1.data.datasets.Dataset does not offer 'window'",
    ]


def test_check_passes_a_program_that_lacks_nothing(tmp_path, capsys):
    script = tmp_path / "script.py"
    script.write_text("from paddle.optimizer.lr import StepDecay\nStepDecay(1, step_size=2)")
    launch("paddle", "convolt.paddle", ["--check", str(script)])
    assert "offers every name" in capsys.readouterr().out
    script.write_text("print 1")
    with pytest.raises(SystemExit, match=r"script\.py"):
        launch("paddle", "convolt.paddle", ["--check", str(script)])
