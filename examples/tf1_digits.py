"""A TensorFlow 1 digit classifier. With `import tensorflow.compat.v1 as tf`, TensorFlow runs it."""

import numpy as np
from sklearn.datasets import load_digits

import convolt.tf1 as tf

STEPS, BATCH = 600, 64

tf.disable_v2_behavior()
tf.set_random_seed(0)
x = tf.placeholder(tf.float32, [None, 8, 8, 1])
labels = tf.placeholder(tf.int64, [None])
training = tf.placeholder_with_default(False, [])

y = x
for filters in (32, 64):
    y = tf.layers.conv2d(y, filters, 3, padding="same", use_bias=False)
    y = tf.nn.relu(tf.layers.batch_normalization(y, momentum=0.9, training=training))
y = tf.layers.flatten(tf.layers.max_pooling2d(y, 2, 2))
logits = tf.layers.dense(tf.layers.dropout(y, 0.3, training=training), 10)

loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))
count = tf.train.get_or_create_global_step()
rate = tf.train.exponential_decay(3e-3, count, STEPS, 0.1)
with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
    train = tf.train.AdamOptimizer(rate).minimize(loss, count)

digits, random = load_digits(), np.random.default_rng(0)
images = digits.images[..., None] / 16
held_out, seen = np.split(random.permutation(len(images)), [400])

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for step in range(1, STEPS + 1):
        batch = random.choice(seen, BATCH, replace=False)
        feeds = {x: images[batch], labels: digits.target[batch], training: True}
        _, value = session.run([train, loss], feeds)
        if step % 100 == 0:
            print(f"step {step}: loss {value:.4f}")
    right = accuracy.eval({x: images[held_out], labels: digits.target[held_out]})
print(f"{right:.1%} of {len(held_out)} held-out digits are right.")
