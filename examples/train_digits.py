"""Train a small CNN on the handwritten digits that scikit-learn ships."""

import numpy as np
from sklearn.datasets import load_digits

from convolt.train import Adam, Trainer, schedules

STEPS = 600


def network(layers, x):
    for filters in (32, 64):
        x = layers.relu(layers.batch_norm(layers.conv(x, filters, 3, bias=False)))
    return layers.dense(layers.dropout(layers.max_pool(x, 2), 0.3), 10)


def report(step, loss):
    if step % 100 == 0:
        print(f"step {step}: loss {loss:.4f}")


digits = load_digits()
images, labels = digits.images[:, None] / 16, digits.target
held_out, seen = np.split(np.random.default_rng(0).permutation(len(images)), [400])

trainer = Trainer(network, (1, 8, 8), Adam(schedules.cosine(3e-3, STEPS)))
trainer.fit(images[seen], labels[seen], steps=STEPS, batch=64, callback=report)
right = trainer.predict(images[held_out]).argmax(1) == labels[held_out]
print(f"{right.mean():.1%} of {len(held_out)} held-out digits are right.")
