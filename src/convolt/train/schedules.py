"""Learning rates that change. A schedule is any function of the number of steps taken so far."""

from collections.abc import Callable, Iterable

from convolt.arguments import real_number, whole_number
from convolt.train import rate_curves

Schedule = Callable[[int], float]


def cosine(rate: float, steps: int, final: float = 0.0) -> Schedule:
    """A rate that falls along half a cosine, and then stays.

    Args:
        rate: The rate of the first step.
        steps: The number of steps over which it falls.
        final: The rate from then on.

    Returns:
        A function from the number of steps taken to the rate.

    Raises:
        ValueError: A rate is negative or not finite, or `steps` is below 1.
        TypeError: An argument is not a number, or `steps` is not a whole one.
    """
    rate, final = real_number("rate", rate), real_number("final", final)
    whole_number("steps", steps, minimum=1)
    return lambda step: rate_curves.cosine(step / steps, rate, final)


def stepwise(rate: float, milestones: Iterable[int], factor: float = 0.1) -> Schedule:
    """A rate that drops at certain steps, as with PyTorch's `MultiStepLR`.

    Args:
        rate: The rate before the first milestone.
        milestones: The numbers of steps after which the rate drops, in any order.
        factor: What the rate is multiplied by at each milestone.

    Returns:
        A function from the number of steps taken to the rate.

    Raises:
        ValueError: An argument is negative or not finite.
        TypeError: An argument is not a number, or a milestone is not a whole one.
    """
    rate, factor = real_number("rate", rate), real_number("factor", factor)
    boundaries = sorted(whole_number("a milestone", step, minimum=0) for step in milestones)
    drops = range(len(boundaries) + 1)
    return lambda step: rate_curves.exponential(
        rate_curves.piecewise(step, boundaries, drops), rate, factor
    )


def exponential(rate: float, factor: float, steps: int) -> Schedule:
    """A rate that decays smoothly: `rate * factor ** (step / steps)`.

    Args:
        rate: The rate of the first step.
        factor: What the rate is multiplied by over every `steps` steps.
        steps: The length of that period.

    Returns:
        A function from the number of steps taken to the rate.

    Raises:
        ValueError: `rate` or `factor` is negative or not finite, or `steps` is below 1.
        TypeError: An argument is not a number, or `steps` is not a whole one.
    """
    rate, factor = real_number("rate", rate), real_number("factor", factor)
    whole_number("steps", steps, minimum=1)
    return lambda step: rate_curves.exponential(step / steps, rate, factor)


def warmed_up(schedule: Schedule | float, steps: int) -> Schedule:
    """A schedule with a linear warm-up.

    Args:
        schedule: The schedule to meet, or a constant rate.
        steps: The length of the warm-up. The first step has `1 / steps` of the schedule's rate.

    Returns:
        A function from the number of steps taken to the rate.

    Raises:
        ValueError: `steps` is below 1.
        TypeError: `steps` is not a whole number.
    """
    whole_number("steps", steps, minimum=1)
    return lambda step: rate_curves.warm_up((step + 1) / steps, rate_at(schedule, step))


def rate_at(schedule: Schedule | float, step: int) -> float:
    """The rate after a number of steps.

    Args:
        schedule: A schedule, or a constant rate.
        step: The number of steps taken so far.

    Returns:
        The rate of the next step.

    Raises:
        ValueError: The rate is negative or not finite.
        TypeError: The schedule gave something other than a number.
    """
    return real_number("the rate", schedule(step) if callable(schedule) else schedule)
