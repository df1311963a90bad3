"""`convolt.tf1` beside results from TensorFlow, and where it differs on purpose."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import convolt
import convolt.tf1 as tf
from tests.support import recordings
from tests.support.documented_names import listed_names, offered_names
from tests.support.idx_files import write_digits
from tests.support.paths import ROOT


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as opened:
        yield opened


@pytest.mark.parametrize(("path", "name"), recordings.every_program("tf1"), ids=recordings.label)
def test_a_program_gives_what_tensorflow_gave(path, name):
    assert recordings.differences(path, name, tf) == []


def test_the_manual_lists_every_name():
    for module, names in listed_names("tf1.md").items():
        assert names == offered_names(eval(module)), module


@pytest.mark.parametrize("name", ["keras", "nn.conv3d", "layers.conv3d", "contrib.rnn", "app.x"])
def test_a_missing_name_says_so(name):
    with pytest.raises(AttributeError, match=f"does not offer '{name.split('.')[-1]}'"):
        eval(f"tf.{name}")


@pytest.mark.parametrize(
    "call",
    [
        lambda x: tf.layers.dense(x, 1, activity_regularizer=tf.nn.l2_loss),
        lambda x: tf.layers.batch_normalization(x, renorm=True),
        lambda x: tf.get_variable("v", [1], partitioner=max),
        lambda x: tf.Session("grpc://worker"),
        lambda x: tf.where(x > 0),
        lambda x: tf.train.Saver([tf.Variable(x)], reshape=True),
    ],
)
def test_an_argument_that_we_lack_is_refused(session, call):
    with pytest.raises(NotImplementedError, match="convolt"):
        call(tf.zeros([2, 2]))


def test_the_thread_count_holds_while_the_session_is_open(set_threads):
    set_threads(3)
    config = tf.ConfigProto(intra_op_parallelism_threads=1, device_count={"GPU": 0})
    config.gpu_options.allow_growth = True
    with tf.Graph().as_default(), tf.device("/gpu:0"):
        session = tf.InteractiveSession(config=config)
        assert (convolt.get_num_threads(), tf.constant(2).eval()) == (1, 2)
        session.close()
    assert (convolt.get_num_threads(), tf.get_default_session()) == (3, None)


def test_a_fetched_variable_has_the_value_that_the_run_leaves(session):
    count = tf.Variable(0)
    count.initializer.run()
    assert session.run([count, count.assign_add(1), count + 0]) == [1, 1, 0]


def test_a_constant_that_shaped_the_graph_cannot_be_fed(session):
    shape = tf.constant([2, 3])
    with pytest.raises(ValueError, match="may not be fed"):
        tf.reshape(tf.range(6), shape).eval({shape: [3, 2]})


def test_checkpoints_move_with_their_folder_and_damage_is_named(session, tmp_path):
    value = tf.Variable(1.5)
    saver = tf.train.Saver()
    value.initializer.run()
    saver.save(session, tmp_path / "old" / 'a "模型\\')
    value.load(0)
    latest = tf.train.latest_checkpoint((tmp_path / "old").rename(tmp_path / "new"))
    saver.restore(session, latest)
    Path(f"{latest}.safetensors").write_bytes(b"cut")
    with pytest.raises(tf.errors.DataLossError, match=r"模型.*damaged"):
        saver.restore(session, latest)
    assert value.eval() == 1.5


def test_tensorboard_reads_the_summaries(session, tmp_path):
    x = tf.placeholder(tf.float32, [None, 2, 2, 1])
    with tf.name_scope("train"):
        tf.summary.scalar("the mean", tf.reduce_mean(x))
    tf.summary.histogram("cells", x), tf.summary.image("input", x, 1)
    writer, merged = tf.summary.FileWriter(tmp_path, session.graph), tf.summary.merge_all()
    for step in range(3):
        writer.add_summary(merged.eval({x: np.full((5, 2, 2, 1), step)}), step)
    writer.add_summary(tf.Summary(value=[tf.Summary.Value(tag="own", simple_value=4)]), 7)
    read = EventAccumulator(str(tmp_path), {"histograms": 0}).Reload()
    writer.close()
    assert [(one.step, one.value) for one in read.Scalars("train/the_mean")] == [
        (step, step) for step in range(3)
    ]
    last = read.Histograms("cells")[-1].histogram_value
    assert (last.num, last.sum, sum(last.bucket), read.Scalars("own")[0].value) == (20, 40, 20, 4)
    assert read.Images("input/image")[0].width == 2
    assert "train/Mean" in [node.name for node in read.Graph().node]


def test_each_epoch_has_each_digit_once(tmp_path):
    read = tf.examples.tutorials.mnist.input_data.read_data_sets
    sets = read(write_digits(tmp_path), one_hot=True, validation_size=10)
    assert [part.images.shape for part in sets] == [(20, 784), (10, 784), (30, 784)]
    images, labels = map(
        np.concatenate, zip(*(sets.train.next_batch(8) for _ in range(5)), strict=True)
    )
    numbers = np.rint(images[:, 0] * 255)
    np.testing.assert_array_equal(np.sort(numbers.reshape(2, 20)), [range(10, 30)] * 2)
    np.testing.assert_array_equal(labels.argmax(1), numbers % 10)


SCRIPT = """
import tensorflow as tf
import tensorflow.compat.v1 as v1
import tensorflow.contrib.layers
from tensorflow import nn
from tensorflow.compat.v1.train import AdamOptimizer
from tensorflow.contrib.layers import flatten, xavier_initializer
from tensorflow.examples.tutorials.mnist import input_data
from tensorflow.python.framework import ops
from beside import WIDTH

tf.app.flags.DEFINE_integer("steps", 1, "How many.")
tf.flags.DEFINE_string("log_dir", "", "One of absl's own names.")
FLAGS = tf.flags.FLAGS

def main(arguments):
    ops.reset_default_graph()
    tf.logging.set_verbosity(tf.logging.ERROR)
    digits = input_data.read_data_sets(arguments[1], reshape=False, validation_size=0)
    x = tf.placeholder("float", [None, 28, 28, 1])
    w = tf.get_variable("w", [3, 3, x.get_shape()[-1], WIDTH], initializer=xavier_initializer())
    y = flatten(nn.conv2d(x, w, 9, "SAME"))
    count = tf.Variable(0)
    step = AdamOptimizer().minimize(tf.nn.l2_loss(y), count)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(FLAGS.steps):
            step.run({x: digits.train.next_batch(4)[0]})
        print(v1 is tf, tf.__version__, y.shape, count.eval(), FLAGS.log_dir)
    return 3

if __name__ == "__main__":
    tf.app.run()
"""


def launched(*arguments):
    command = [sys.executable, "-m", "convolt.tf1", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_script_runs_without_an_edit(tmp_path):
    (write_digits(tmp_path) / "script.py").write_text(SCRIPT)
    (tmp_path / "beside.py").write_text("WIDTH = 2")
    done = launched(tmp_path / "script.py", "--steps=4", "--log_dir", "here", tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (3, "True 1.15.5 (?, 32) 4 here\n", "")
    assert "How many." in launched(tmp_path / "script.py", "--help").stdout
    assert launched(tmp_path / "script.py", "--steps=x").stderr.startswith("flag --steps=x")


def test_the_launcher_says_what_is_missing(tmp_path):
    assert "usage" in launched().stderr
    assert "script.py does not exist" in launched(tmp_path / "script.py").stderr
    (tmp_path / "script.py").write_text("import tensorflow.contrib.rnn")
    assert "convolt.tf1.contrib does not offer 'rnn'" in launched(tmp_path / "script.py").stderr


def test_only_flags_and_summaries_need_the_extra(fresh_python):
    printed = fresh_python("""
        import sys
        sys.modules.update(absl=None, tensorboardX=None)
        import convolt.tf1 as tf
        for name in ("flags", "summary"):
            try:
                getattr(tf, name)
            except ModuleNotFoundError as error:
                print(error)
    """)
    assert printed.count("pip install 'convolt[tf1]'") == 2


def test_the_examples():
    digits, gray = (
        subprocess.check_output([sys.executable, ROOT / "examples" / name], text=True)
        for name in ("tf1_digits.py", "tf1_gray.py")
    )
    assert float(re.search(r"([\d.]+)% of", digits)[1]) >= 97
    assert re.fullmatch(r"NHWC: [\d.]+ ms\nNCHW: [\d.]+ ms\nBoth agree with NumPy.\n", gray)
