"""Train a digit classifier with `fluid`, save it, load it, and predict.

With `import paddle`, Paddle 1.8 runs it.
"""

import random
import tempfile

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

import convolt.paddle as paddle

EPOCHS, BATCH = 12, 64
fluid = paddle.fluid

image = fluid.layers.data("image", [1, 28, 28])
label = fluid.layers.data("label", [1], dtype="int64")
y = fluid.layers.batch_norm(fluid.nets.simple_img_conv_pool(image, 20, 5, 2, 2, act="relu"))
y = fluid.nets.simple_img_conv_pool(y, 50, 5, 2, 2, act="relu")
probabilities = fluid.layers.fc(y, 10, act="softmax")
loss = fluid.layers.mean(fluid.layers.cross_entropy(probabilities, label))
fluid.optimizer.Adam(1e-3).minimize(loss)

digits = load_digits()
enlarged = (Image.fromarray(one / 8 - 1).resize((28, 28)) for one in digits.images)
images = np.stack([np.asarray(one)[None] for one in enlarged])
held_out, seen = np.split(np.random.default_rng(0).permutation(len(images)), [400])


def examples():
    return ((images[at], digits.target[at]) for at in seen)


random.seed(0)
fluid.default_startup_program().random_seed = 1
executor = fluid.Executor(fluid.CPUPlace())
executor.run(fluid.default_startup_program())
feeder = fluid.DataFeeder([image, label], fluid.CPUPlace())
batches = paddle.batch(paddle.reader.shuffle(examples, len(seen)), BATCH)
for epoch in range(1, EPOCHS + 1):
    losses = [executor.run(feed=feeder.feed(batch), fetch_list=[loss])[0] for batch in batches()]
    print(f"epoch {epoch}: loss {np.mean(losses):.4f}")

with tempfile.TemporaryDirectory() as folder:
    fluid.io.save_inference_model(folder, ["image"], [probabilities], executor)
    with fluid.scope_guard(fluid.Scope()):
        model, feeds, targets = fluid.io.load_inference_model(folder, executor)
        (found,) = executor.run(model, {feeds[0]: images[held_out]}, targets)
right = found.argmax(1) == digits.target[held_out]
print(f"{right.mean():.1%} of {len(held_out)} held-out digits are right.")
