"""The rules that no test of `Trainer` reaches, beside PyTorch's optimizers."""

import functools

import numpy as np
import pytest
import torch

from convolt.ir.node import constant
from convolt.train import update_rules
from tests.support.reference import normal

GRADIENTS = normal(6, 20, dtype=np.float64)
RATE = constant(0.1)


def trained_by_rule(rule, first_values):
    parameter, slots = constant(np.zeros(20)), [constant(np.full(20, x)) for x in first_values]
    for step, gradient in enumerate(GRADIENTS, 1):
        change, slots = rule(step, constant(gradient), *slots)
        parameter = parameter - change
    return parameter.value


def trained_by_pytorch(optimizer_class, **options):
    parameter = torch.zeros(20, dtype=torch.float64)
    optimizer = optimizer_class([parameter], 0.1, **options)
    for gradient in GRADIENTS:
        parameter.grad = torch.tensor(gradient)
        optimizer.step()
    return parameter.numpy()


@pytest.mark.parametrize("centered", [False, True])
def test_rmsprop(centered):
    def rule(_, *arguments):
        return update_rules.rmsprop(*arguments, rate=RATE, decay=0.9, momentum=0.5, epsilon=0)

    found = trained_by_rule(rule, [0.0, 0.0, 0.0] if centered else [0.0, 0.0])
    options = {"alpha": 0.9, "momentum": 0.5, "eps": 0, "centered": centered}
    np.testing.assert_allclose(found, trained_by_pytorch(torch.optim.RMSprop, **options), 1e-10)


def test_adagrad():
    found = trained_by_rule(lambda _, *rest: update_rules.adagrad(*rest, rate=RATE), [0.2])
    want = trained_by_pytorch(torch.optim.Adagrad, initial_accumulator_value=0.2, eps=0)
    np.testing.assert_allclose(found, want, 1e-10)


def test_adadelta():
    adadelta = functools.partial(update_rules.adadelta, rate=RATE, decay=0.9, epsilon=1e-3)
    found = trained_by_rule(lambda _, *rest: adadelta(*rest), [0.0, 0.0])
    want = trained_by_pytorch(torch.optim.Adadelta, rho=0.9, eps=1e-3)
    np.testing.assert_allclose(found, want, 1e-10)


@pytest.mark.parametrize("interpolates", [False, True])
def test_adams_corrections_may_be_folded_into_the_rate(interpolates):
    betas = 0.8, 0.99

    def rule(step, *arguments):
        corrections = update_rules.bias_corrections(betas, constant(float(step)), RATE.dtype)
        rate = update_rules.corrected_rate(RATE, corrections)
        options = {"betas": betas, "epsilon": 0, "interpolates": interpolates}
        return update_rules.adam(*arguments, rate=rate, corrections=None, **options)

    want = trained_by_pytorch(torch.optim.Adam, betas=betas, eps=0)
    np.testing.assert_allclose(trained_by_rule(rule, [0.0, 0.0]), want, 1e-10)
