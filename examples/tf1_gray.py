"""RGB to gray as a 1x1 convolution, in both of TensorFlow 1's layouts.

With `import tensorflow.compat.v1 as tf`, TensorFlow runs it.
"""

import timeit
from functools import partial

import numpy as np

import convolt.tf1 as tf

LUMA = np.float32([0.299, 0.587, 0.114])

tf.disable_v2_behavior()
weight = tf.constant(LUMA, shape=[1, 1, 3, 1])
nhwc = tf.placeholder(tf.float32, [None, None, None, 3])
nchw = tf.transpose(nhwc, [0, 3, 1, 2])
gray_nhwc = tf.nn.conv2d(nhwc, weight, [1, 1, 1, 1], "VALID")
gray_nchw = tf.nn.conv2d(nchw, weight, [1, 1, 1, 1], "VALID", data_format="NCHW")

pictures = np.random.default_rng(0).random((8, 480, 640, 3), np.float32)
with tf.Session() as session:
    planes = session.run(nchw, {nhwc: pictures})
    for name, gray, feeds in (
        ("NHWC", gray_nhwc, {nhwc: pictures}),
        ("NCHW", gray_nchw, {nchw: planes}),
    ):
        seconds = min(timeit.repeat(partial(session.run, gray, feeds), number=1, repeat=20))
        print(f"{name}: {seconds * 1e3:.2f} ms")
    for found in session.run([gray_nhwc, tf.transpose(gray_nchw, [0, 2, 3, 1])], {nhwc: pictures}):
        np.testing.assert_allclose(found[..., 0], pictures @ LUMA, atol=1e-6)
print("Both agree with NumPy.")
