"""Small Darknet networks for tests."""

import numpy as np

from convolt.darknet import Network


def cfg_text(layers, net="", shape=(4, 6, 8)):
    """From a short form, such as "conv filters=2 size=3 | avgpool"."""
    sizes = dict(zip(("channels", "height", "width"), shape, strict=True))
    head = " ".join(["net", net, *(f"{key}={size}" for key, size in sizes.items())])
    sections = (section.split() for section in [head, *layers.split("|")])
    return "\n".join("\n".join([f"[{kind}]", *options, ""]) for kind, *options in sections)


def write_cfg(folder, *arguments, **named):
    (path := folder / "net.cfg").write_text(cfg_text(*arguments, **named))
    return path


def parameters(net):
    owners = (layer for layer in net.layers if layer.owner is layer)
    return [getattr(layer, name) for layer in owners for name in layer.parameter_sizes]


def network(folder, *arguments, **named):
    """No parameter keeps a first value that would hide a fault."""
    net, random = Network(write_cfg(folder, *arguments, **named)), np.random.default_rng(1)
    for layer in net.layers:
        for name in sorted(layer.parameter_sizes.keys() - {"weights"}):
            values = getattr(layer, name)
            values[:] = random.uniform(0.5, 1.5, values.shape) - (
                name in ("biases", "rolling_mean")
            )
    return net


def images(net, count=2, seed=0):
    return np.random.default_rng(seed).standard_normal((count, *net.shape), np.float32)
