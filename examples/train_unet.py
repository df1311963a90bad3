"""Train a small U-Net to outline discs among squares, and export it to ONNX.

python examples/train_unet.py [FILE.onnx]
"""

import sys

import numpy as np

from convolt.train import Adam, Trainer, functions, schedules

STEPS, SIDE = 300, 32


def scenes(count, seed):
    """Noisy images of a disc and a square that are equally bright, and the disc's mask."""
    random, places = np.random.default_rng(seed), np.indices((SIDE, SIDE))
    offsets = np.abs(places - random.uniform(6, SIDE - 6, (2, count, 2, 1, 1)))
    radii = random.uniform(3, 6, (2, count, 1, 1))
    discs, squares = np.hypot(*offsets[0].swapaxes(0, 1)) < radii[0], offsets[1].max(1) < radii[1]
    images = (discs | squares) + random.normal(0, 0.1, discs.shape)
    return images[:, None], discs[:, None]


def unet(layers, x):
    def block(x, filters):
        for _ in range(2):
            x = layers.relu(layers.batch_norm(layers.conv(x, filters, bias=False)))
        return x

    fine = block(x, 8)
    middle = block(layers.max_pool(fine), 16)
    coarse = layers.squeeze_and_excite(block(layers.max_pool(middle), 32), 8)
    middle = block(layers.concat(middle, layers.conv_transpose(coarse, 16)), 16)
    fine = block(layers.concat(fine, layers.upsample(middle, 2, "bilinear")), 8)
    return layers.conv(fine, 1, 1)


def loss(logits, masks):
    """Cross-entropy and Dice's loss, which keeps the few pixels of a disc from being outvoted."""
    found, pixels = functions.sigmoid(logits), (1, 2, 3)
    dice = 2 * functions.total(found * masks, pixels) / functions.total(found + masks, pixels)
    return functions.mean(functions.binary_cross_entropy(logits, masks), pixels) + 1 - dice


def report(step, value):
    if step % 100 == 0:
        print(f"step {step}: loss {value:.4f}")


trainer = Trainer(unet, (1, SIDE, SIDE), Adam(schedules.cosine(1e-2, STEPS)), loss=loss)
trainer.fit(*scenes(2000, seed=0), steps=STEPS, batch=16, callback=report)
images, masks = scenes(200, seed=1)
found = trainer.predict(images) > 0
print(f"{(found & masks).sum() / (found | masks).sum():.1%} overlap with the held-out masks.")
if sys.argv[1:]:
    trainer.export(sys.argv[1])
