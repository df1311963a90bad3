"""Schedulers, loaders, transforms and picking. Recorded from Paddle 2.6, with OpenCV."""

import random
from contextlib import contextmanager

import numpy as np
from PIL import Image

from tests.support.programs import executors
from tests.support.recordings import numbers, raises


@contextmanager
def isolated(paddle):
    paddle.disable_static()
    with paddle.utils.unique_name.guard():
        yield
    paddle.disable_static()


def schedulers(paddle):
    lr = paddle.optimizer.lr
    for number, scheduler in enumerate([
        lr.CosineAnnealingDecay(0.5, 4, 0.1), lr.ExponentialDecay(0.5, 0.9),
        lr.InverseTimeDecay(0.5, 0.3), lr.LambdaDecay(0.5, lambda epoch: 0.8**epoch),
        lr.MultiStepDecay(0.5, [2, 5]), lr.NaturalExpDecay(0.5, 0.2), lr.NoamDecay(16, 3),
        lr.PiecewiseDecay([2, 5], [0.3, 0.2, 0.1]), lr.PolynomialDecay(0.5, 4, 0.1, 2),
        lr.PolynomialDecay(0.5, 3, cycle=True), lr.StepDecay(0.5, 3, last_epoch=1),
        lr.LinearWarmup(0.4, 3, 0.1, 0.5), lr.LinearWarmup(lr.StepDecay(0.5, 2), 3, 0, 0.5),
    ]):  # fmt: skip
        rates = []
        for _ in range(10):
            rates.append(scheduler())
            scheduler.step()
        yield f"{number} {type(scheduler).__name__}", np.array(rates)
    for mode in ("min", "max"):
        plateau, rates = lr.ReduceOnPlateau(1.0, mode, 0.5, 1, 0.1, cooldown=1, min_lr=0.2), []
        for loss in (5, 4, 3.9, 3.8, 6, 4.1, 4, 4, 4, 4, 4, 4, 4):
            plateau.step(loss)
            rates.append(plateau())
        yield mode, np.array(rates)


def scheduled_training(paddle):
    layer, scheduler = paddle.nn.PReLU(3), paddle.optimizer.lr.StepDecay(0.5, 1, 0.5)
    optimizer = paddle.optimizer.SGD(scheduler, layer.parameters())
    for _ in range(3):
        layer(paddle.to_tensor(numbers(2, 3, 4))).mean().backward()
        optimizer.step(), optimizer.clear_grad(), scheduler.step()
    yield "eager", list(layer.state_dict()), layer.parameters()[0].numpy(), optimizer.get_lr()
    paddle.enable_static()
    with executors.emptied(paddle.static, paddle.utils.unique_name):
        x, scheduler = (
            paddle.static.data("x", [None, 3, 2, 2]),
            paddle.optimizer.lr.StepDecay(1.0, 1),
        )
        with paddle.static.name_scope("block"):
            loss = sum(
                paddle.static.nn.prelu(x, mode) for mode in ("all", "channel", "element")
            ).mean()
        paddle.optimizer.SGD(scheduler).minimize(loss)
        executor, losses = paddle.static.Executor(), []
        executor.run(paddle.static.default_startup_program())
        for _ in range(4):
            losses += executor.run(feed={"x": numbers(2, 3, 2, 2)}, fetch_list=[loss])
            scheduler.step()
        yield "static", losses
        wrong = {"x": np.ones((2, 3, 2, 2))}
        yield "float64", raises(ValueError, executor.run, feed=wrong, fetch_list=[loss])


def picking(paddle):
    for name, pick in {
        "largest": lambda x: paddle.topk(x, 2), "smallest": lambda x: x.topk(2, 0, False),
        "rows": lambda x: [paddle.gather(x, paddle.to_tensor([[2], [0], [2]]))],
        # Along another axis, Paddle 2.6 gives every row the first row's gradient.
        "columns": lambda x: [paddle.gather(x[:1], paddle.to_tensor([3, 1]), 1)],
    }.items():  # fmt: skip
        x = paddle.to_tensor(numbers(3, 4), stop_gradient=False)
        results = pick(x)
        (results[0] ** 2).sum().backward()
        yield name, [y.numpy() for y in results], x.grad.numpy()


def loaders(paddle):
    io = paddle.io

    class Squares(io.Dataset):
        def __getitem__(self, at):
            return numbers(2, seed=at), at * at

        def __len__(self):
            return 5

    class Stream(io.IterableDataset):
        def __iter__(self):
            return ([numbers(2, seed=at), np.array([at])] for at in range(3))

    tensors = io.TensorDataset([paddle.to_tensor(numbers(3, 2)), paddle.to_tensor([[1], [2], [3]])])
    for name, loader in {
        "plain": io.DataLoader(Squares(), batch_size=2),
        "workers": io.DataLoader(Squares(), batch_size=2, drop_last=True, num_workers=2),
        "stream": io.DataLoader(Stream(), batch_size=2),
        "tensors": io.DataLoader(io.Subset(tensors, [2, 0]), batch_size=2),
        "sampler": io.DataLoader(Squares(), batch_sampler=io.BatchSampler(Squares(), batch_size=3)),
    }.items():
        yield name, [[x.numpy() for x in batch] for batch in loader()]
    shuffled = io.DataLoader(Squares(), batch_size=4, shuffle=True)
    yield "shuffled", len(shuffled), np.sort(np.concatenate([y.numpy() for _, y in shuffled]))
    yield "split", sorted(at for part in io.random_split(Squares(), [2, 3]) for at in part.indices)


def transforms(paddle):
    T, pixels = paddle.vision.transforms, np.random.RandomState(0).randint(0, 256, (7, 10, 3), "u1")
    shared = {
        "tensor": T.Compose([T.ToTensor(), T.Normalize([0.5, 0.4, 0.3], [0.2, 0.3, 0.4])]),
        "planes": T.Compose([T.Transpose(), T.Normalize(127.5, 127.5)]),
        "pixels": T.Normalize([1, 2, 3], [4, 5, 6], "HWC"), "centre": T.CenterCrop((4, 5)),
        "pad": T.Pad([1, 2, 3, 0], (1, 2, 3)), "mirror": T.Pad((2, 1), padding_mode="reflect"),
        "flips": T.Compose([T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1)]),
        "crop": T.RandomCrop(8, 1), "grown": T.RandomCrop(9, pad_if_needed=True),
    }  # fmt: skip
    sized = {
        "shorter side": T.Resize(5), "larger": T.Resize((9, 14), "bicubic"),
        "part": T.RandomResizedCrop(4, (0.4, 0.4), (1.5, 1.5)),
    }  # fmt: skip
    on_images = {
        "gray": T.Grayscale(3),
        "turn": T.RandomRotation(40),
        "tone": T.ColorJitter([2, 2]),
    }
    for kind, picture, each in (
        ("image", Image.fromarray(pixels), {**shared, **sized, **on_images}),
        ("bytes", pixels, shared),
        ("floats", np.float32(pixels), sized),
    ):
        for name, transform in each.items():
            random.seed(1)
            result = transform(picture)
            yield f"{name} of {kind}", np.array(result), isinstance(result, Image.Image)
