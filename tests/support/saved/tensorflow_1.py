"""Saves frozen graphs, meta graphs and checkpoints with TensorFlow 1.14."""

import numpy as np
import tensorflow as tf

from tests.support.recordings import numbers
from tests.support.saved import archived

slim, layers, image = tf.contrib.slim, tf.layers, tf.image


def _with_flag(x, flag):
    y = layers.batch_normalization(layers.conv2d(x, 2, 3), training=flag)
    y = slim.batch_norm(y, is_training=flag, updates_collections=None, scale=True)
    z = tf.cond(flag, lambda: y, lambda: tf.cond(flag, lambda: y * 4, lambda: y + 1))
    return layers.dense(layers.dropout(layers.flatten(z), 0.5, training=flag), 3)


def default_flag(x):
    y = _with_flag(x, tf.placeholder_with_default(False, (), "flag"))
    tf.train.AdamOptimizer().minimize(tf.reduce_sum(y), tf.train.create_global_step(), name="train")
    return [y]


def fed_flag(x):
    return [_with_flag(x, tf.placeholder(tf.bool, name="flag"))]


def dilations(x):
    y = layers.conv2d(x, 3, 3, padding="same", dilation_rate=3)
    return [
        y, slim.separable_conv2d(y, 2, 3, 1, rate=2),
        tf.nn.atrous_conv2d(y, numbers(2, 3, 3, 2), 2, "VALID"),
        tf.nn.pool(y, [2, 2], "MAX", "VALID", dilation_rate=[2, 2]),
        layers.conv1d(y[:, 0], 3, 3, dilation_rate=2, padding="same"),
    ]  # fmt: skip


def images(x):
    x = x[:1, :, :, :3]
    resizers = image.resize_bilinear, image.resize_nearest_neighbor, image.resize_bicubic
    each = *resizers, image.resize_area
    return [
        *(resize(x, [4, 11], corners) for resize in each for corners in (False, True)),
        *(resize(x, tf.shape(x)[1:3] + 1, half_pixel_centers=True) for resize in resizers),
        image.per_image_standardization(x[0]), image.rgb_to_grayscale(x), image.flip_left_right(x),
        image.resize_image_with_crop_or_pad(x, 4, 11), image.central_crop(x[0], 0.7),
        image.convert_image_dtype(tf.sigmoid(x), tf.uint8), image.rgb_to_yuv(x),
    ]  # fmt: skip


def others(x):
    sizes, widths = tf.shape(x), [[0, 0], [1, 2], [2, 1], [0, 0]]
    return [
        layers.conv2d_transpose(x, 1, 3, 2), layers.dense(x, 2), tf.nn.lrn(x, 2, 1.0, 0.1, 0.75),
        tf.nn.dropout(x, tf.placeholder_with_default(1.0, ())), tf.depth_to_space(x, 2),
        tf.pad(x, widths, "REFLECT"), tf.pad(x, widths, constant_values=2.0),
        tf.reshape(x, [sizes[0], sizes[1] * sizes[2], -1]), x[:, ::-1, 1 : sizes[2] // 2, None, -1],
        tf.nn.top_k(x, 2)[1], tf.one_hot(tf.argmax(x, 3), 4), tf.stack(tf.unstack(x, axis=3), 1),
        tf.split(x, [1, 3], 3)[1], slim.instance_norm(x), tf.nn.leaky_relu(x), tf.nn.softmax(x, 1),
        tf.where(x > 0, x, tf.zeros_like(x)), tf.gather(x, [3, 0], axis=3), tf.div(-sizes, 3),
        layers.average_pooling2d(x, 3, 2, "same"), tf.matmul(x, x, transpose_b=True),
        tf.keras.layers.SeparableConv2D(2, 3)(x), tf.keras.layers.UpSampling2D()(x[..., :1]),
    ]  # fmt: skip


def suppression(x):
    rows = tf.reshape(x, [-1, 6])
    boxes, scores = (tf.boolean_mask(part, rows[:, 5] > 0) for part in (rows[:, :4], rows[:, 4]))
    return [tf.gather(boxes, image.non_max_suppression(boxes, scores, 10, 0.3))]


def save_graph(build, folder):
    stem = str(folder / build.__name__)
    with tf.Graph().as_default() as graph, tf.Session() as session:
        known = "flag" in build.__name__
        x = tf.placeholder(tf.float32, [None, 6, 8, 4] if known else [None, None, None, 4], "x")
        names = [tf.identity(y, f"y{at}").op.name for at, y in enumerate(build(x))]
        session.run(tf.global_variables_initializer())
        for seed, variable in enumerate(tf.global_variables()):
            if variable.dtype.is_floating and "Adam" not in variable.name:
                values = numbers(*variable.shape.as_list(), seed=seed)
                variable.load(values**2 if "variance" in variable.name else values, session)
        feeds = {x: numbers(2, 6, 8, 4), **({"flag:0": False} if build is fed_flag else {})}
        np.savez(stem, *session.run([f"{name}:0" for name in names], feeds), x=feeds[x])
        frozen = tf.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), names)
        (folder / f"{build.__name__}.pb").write_bytes(frozen.SerializeToString())
        if tf.global_variables():
            tf.train.Saver().save(session, stem, write_state=False)


def save_shards(version, folder):
    """With a variable of each dtype, and one that is partitioned."""
    config = tf.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        variables = {"scalar": tf.Variable(3.0, name="scalar")}
        for at, dtype in enumerate(["float64", "int32", "int64", "float16", "uint8", "bool"]):
            with tf.device(f"/cpu:{at % 2}"):
                variables[dtype] = tf.Variable((numbers(2, 3) * 50).astype(dtype), name=dtype)
        parts = tf.get_variable("parts", [200, 1], partitioner=tf.fixed_size_partitioner(3))
        session.run(tf.global_variables_initializer())
        folder.mkdir()
        saver = tf.train.Saver(sharded=True, write_version=version, save_relative_paths=True)
        saver.save(session, str(folder / "model"), write_meta_graph=False)
        np.savez(folder / "values", **session.run({**variables, "parts": parts.as_tensor()}))


if __name__ == "__main__":
    with archived("tensorflow_1") as folder:
        for build in default_flag, fed_flag, dilations, images, others, suppression:
            save_graph(build, folder)
        for version in 1, 2:
            save_shards(version, folder / f"version_{version}")
