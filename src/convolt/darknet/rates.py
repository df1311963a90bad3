"""Darknet's learning rate policies."""

import math
import warnings
from collections.abc import Callable

from convolt.darknet.cfg import Section
from convolt.train import rate_curves

KEYS = "policy burn_in power steps scales step scale gamma learning_rate_min sgdr_cycle sgdr_mult"
_POLICIES = "constant", "step", "steps", "poly", "exp", "sigmoid", "sig", "sgdr"

Policy = Callable[[float, int], float]
"""Takes the base rate and the number of the update, from 1."""


def read_policy(net: Section, max_batches: int) -> Policy:
    burn_in, power = net.whole("burn_in", 0), net.real("power", 4, above=0)
    later = _after_burn_in(net, max_batches, power)
    return lambda rate, update: (
        rate_curves.warm_up(update / burn_in, rate, power)
        if update < burn_in
        else later(rate, update)
    )


def _after_burn_in(net: Section, max_batches: int, power: float) -> Policy:
    name = net.text("policy", "constant")
    if name not in _POLICIES:
        message = f"{net.about('policy')} is not offered, so the rate stays constant"
        warnings.warn(message, stacklevel=2)
    if name == "steps":
        steps, scales = net.wholes("steps"), net.reals("scales")
        if len(scales) < len(steps):
            raise ValueError(f"{net.about('scales')}, expected one for each of {len(steps)} steps")
        pairs = list(zip(steps, scales, strict=False))
        return lambda rate, update: (
            rate * math.prod(scale for step, scale in pairs if step <= update)
        )
    if name == "step":
        return _exponential(net, "scale", every=net.whole("step", 1, minimum=1))
    if name == "exp":
        return _exponential(net, "gamma", every=1)
    if name in ("sigmoid", "sig"):
        gamma, middle = net.real("gamma", 1), net.whole("step", 1)
        return lambda rate, update: rate * (1 - math.tanh(gamma * (update - middle) / 2)) / 2
    if name in ("poly", "sgdr") and not (max_batches or "sgdr_cycle" in net.options):
        raise ValueError(f"{net.about('policy')} needs max_batches")
    if name == "poly":
        return lambda rate, update: rate_curves.polynomial(
            update / max(max_batches, 1), rate, 0, power
        )
    return _restarts(net, max_batches) if name == "sgdr" else lambda rate, _: rate


def _exponential(net: Section, key: str, every: int) -> Policy:
    factor = net.real(key, 1, above=0)

    def policy(rate: float, update: int) -> float:
        try:
            return rate_curves.exponential(update // every, rate, factor)
        except OverflowError:
            raise ValueError(
                f"{net.about(key)} makes the rate overflow at update {update}, expected at most 1"
            ) from None

    return policy


def _restarts(net: Section, max_batches: int) -> Policy:
    low, growth = net.real("learning_rate_min", 1e-5), net.whole("sgdr_mult", 2, minimum=1)
    first = net.whole("sgdr_cycle", max_batches, minimum=1)

    def policy(rate: float, update: int) -> float:
        length = first
        while growth > 1 and update > length:
            update, length = update - length, length * growth
        if update > length:  # cycles of one length
            update = (update - 1) % length + 1
        return rate_curves.cosine(update / length, rate, low)

    return policy
