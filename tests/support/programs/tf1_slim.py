"""Slim, data sets and files. Recorded from TensorFlow 1.14, as `tensorflow`."""

import tempfile

import numpy as np

from tests.support.recordings import numbers, raises


def isolated(tf):
    return tf.Graph().as_default()


def _names(variables):
    return sorted(x.op.name for x in variables)


def _started(tf):
    """A session whose trainable variables have values that depend only on their names."""
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    for seed, x in enumerate(sorted(tf.trainable_variables(), key=lambda x: x.name)):
        x.load(numbers(*x.shape.as_list(), seed=seed) * 0.3, session)
    return session


def slim_layers(tf):
    slim, x = tf.contrib.slim, tf.constant(numbers(3, 7, 6, 2))
    training = tf.placeholder(tf.bool, ())
    decay = slim.l2_regularizer(0.1)
    with slim.arg_scope([slim.batch_norm], is_training=training, decay=0.5) as scope:
        pass
    with tf.variable_scope("net"), slim.arg_scope(scope), slim.arg_scope(
        [slim.conv2d, slim.separable_conv2d, slim.max_pool2d], outputs_collections="ends"
    ):  # fmt: skip
        ys = [
            slim.conv2d(x, 3, [3, 2], 2, weights_regularizer=decay, biases_initializer=None),
            slim.conv2d(x, 3, 3, rate=2, normalizer_fn=slim.batch_norm),
            slim.repeat(x, 2, slim.conv2d, 2, 1), slim.repeat(x, 1, slim.max_pool2d, 2),
            slim.stack(x, slim.conv2d, [(2, 3), (1, 1)], scope="tower"),
            slim.separable_conv2d(x, None, 3, 2), slim.separable_conv2d(x, 3, 2, 2, stride=2),
            slim.conv2d_transpose(x, 1, 3, 2), slim.conv2d_transpose(x, 1, 3, 2, "VALID"),
            slim.fully_connected(slim.flatten(x), 4, normalizer_fn=slim.batch_norm),
            slim.batch_norm(x, scale=True, updates_collections=None, scope="eager"),
            slim.avg_pool2d(x, [3, 2], 1, "SAME"), slim.instance_norm(x), slim.layer_norm(x),
            slim.dropout(x, 0.5, is_training=False), slim.softmax(x, scope="Predictions"),
            slim.one_hot_encoding([2, 0], 3),
        ]  # fmt: skip
    session = _started(tf)
    yield "variables", _names(tf.global_variables()), _names(slim.get_model_variables())
    yield "trainable", _names(slim.get_trainable_variables("net", "beta"))
    yield "by name", _names(slim.get_variables_by_name("weights", "net/tower"))
    yield "to restore", _names(slim.get_variables_to_restore(["net/Conv"], ["net/Conv_1"]))
    yield "end points", list(slim.utils.convert_collection_to_dict("ends")), ys[-2].name
    yield "sizes", slim.model_analyzer.analyze_vars(tf.trainable_variables())
    yield "penalty", session.run(tf.losses.get_regularization_loss())
    yield "training", session.run(ys, {training: True})
    session.run(tf.get_collection(tf.GraphKeys.UPDATE_OPS), {training: True})
    yield "statistics", session.run(slim.get_variables_by_suffix("moving_variance"))
    yield "inference", session.run(ys, {training: False})


def slim_training(tf):
    slim, x = tf.contrib.slim, tf.constant(numbers(4, 5, 5, 2))
    y = slim.conv2d(x, 2, 3, normalizer_fn=slim.batch_norm, normalizer_params={"decay": 0.5})
    loss = tf.reduce_mean(tf.square(slim.fully_connected(y, 1, None)))
    step = slim.learning.create_train_op(loss, tf.train.GradientDescentOptimizer(0.1))
    session = _started(tf)
    yield "losses", [session.run(step) for _ in range(3)]
    yield "state", session.run(sorted(tf.global_variables(), key=lambda x: x.name))
    with tempfile.TemporaryDirectory() as folder:
        path = tf.train.Saver(slim.get_variables("Conv")).save(session, folder + "/model")
        restored = _started(tf)
        slim.assign_from_checkpoint_fn(path, slim.get_model_variables(), True)(restored)
    yield "restored", restored.run(loss)


def _drained(tf, session, fetches, feeds=None):
    found = []
    try:
        while True:
            found.append(session.run(fetches, feeds))
    except tf.errors.OutOfRangeError:
        return found


def data_sets(tf):
    Dataset, session = tf.data.Dataset, tf.Session()
    pairs = Dataset.from_tensor_slices((numbers(5, 2), [0, 1, 2, 3, 4]))

    def generated(count):
        return ({"x": [n] * n, "y": n / 2} for n in range(1, count))

    types, shapes = {"x": tf.int32, "y": tf.float32}, {"x": [None], "y": []}
    for name, data in {
        "batches": pairs.repeat(2).batch(4).prefetch(1),
        "whole batches": pairs.batch(2, drop_remainder=True).repeat(2),
        "mapped": pairs.map(lambda x, n: (x * 2, tf.one_hot(n, 5), 7)).skip(1).take(2),
        "filtered": pairs.filter(lambda x, n: n > 2).cache().repeat(2),
        "zipped": Dataset.zip((Dataset.range(3), pairs)).map(lambda n, pair: [n, pair[1]]),
        "joined": Dataset.range(2).concatenate(Dataset.range(5, 9, 2)).batch(3),
        "generated": Dataset.from_generator(generated, types, shapes, [3]).map(
            lambda one: (one["x"], one["y"])
        ),
        "one": Dataset.from_tensors(numbers(2, 2)),
        "nothing for ever": Dataset.range(0).repeat(),
    }.items():
        found = _drained(tf, session, data.make_one_shot_iterator().get_next())
        yield name, found, str(data.output_types)
    yield "shapes", [x.as_list() for x in pairs.batch(2).output_shapes]
    shuffled = Dataset.range(50).shuffle(50).repeat(2).batch(50).make_one_shot_iterator()
    first, second = _drained(tf, session, shuffled.get_next())
    yield "shuffled", np.sort(first), np.sort(second), bool((first != second).any())


def iterators(tf):
    Dataset, session = tf.data.Dataset, tf.Session()
    values, size = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.int64, ())
    iterator = Dataset.from_tensor_slices(values).batch(size).make_initializable_iterator()
    batch = iterator.get_next()
    yield "not started", raises(tf.errors.FailedPreconditionError, session.run, batch)
    for count in (3, 2):
        session.run(tf.group(iterator.initializer), {values: numbers(count), size: 2})
        yield f"{count} values", _drained(tf, session, [batch, batch * 2])
    yield "fed", session.run(batch + 1, {batch: [1.0]})
    short, long = Dataset.range(2), Dataset.range(10, 13)
    shared = tf.data.Iterator.from_structure(short.output_types, short.output_shapes)
    for name, data in (("short", short), ("long", long)):
        session.run(shared.make_initializer(data))
        yield name, _drained(tf, session, shared.get_next())
    yield "other type", raises(TypeError, shared.make_initializer, Dataset.from_tensors(1.0))
    handle = tf.placeholder(tf.string, ())
    chosen = tf.data.Iterator.from_string_handle(handle, tf.int64).get_next()
    handles = session.run([x.make_one_shot_iterator().string_handle() for x in (short, long)])
    yield "by handle", [session.run(chosen, {handle: handles[at]}) for at in (1, 0, 1, 0)]


def slices_past_the_end(tf):
    part = tf.slice(tf.placeholder_with_default(numbers(2, 3), [2, 3]), [0, 1], [2, 5])
    yield "shape", part.shape.as_list()
    yield "run", raises(tf.errors.InvalidArgumentError, tf.Session().run, part)


def files(tf):
    gfile = tf.gfile
    with tempfile.TemporaryDirectory() as folder:
        first, second = folder + "/a/b.txt", folder + "/a/c.txt"
        gfile.MakeDirs(folder + "/a")
        with gfile.GFile(first, "w") as file:
            file.write("é\r\nz\n")
        gfile.Copy(first, second)
        with gfile.Open(second) as text, gfile.FastGFile(second, "rb") as data:
            yield "read", text.read(), data.read()
        yield "taken", raises(tf.errors.AlreadyExistsError, gfile.Rename, first, second)
        gfile.Remove(second)
        yield "left", gfile.ListDirectory(folder + "/a"), gfile.Glob(folder + "/*/*") == [first]
        yield "missing", raises(tf.errors.NotFoundError, lambda: gfile.GFile(second).read())
