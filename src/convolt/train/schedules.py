"""Learning rates that change. A schedule is any function of the number of steps taken so far."""

import math
from collections.abc import Callable, Iterable

from convolt.arguments import real_number, whole_number

Schedule = Callable[[int], float]


def cosine(rate: float, steps: int, final: float = 0.0) -> Schedule:
    """Half a cosine from `rate` to `final`, where it stays."""
    rate, final = real_number("rate", rate), real_number("final", final)
    whole_number("steps", steps, minimum=1)
    return lambda step: final + (rate - final) * (1 + math.cos(math.pi * min(step / steps, 1))) / 2


def stepwise(rate: float, milestones: Iterable[int], factor: float = 0.1) -> Schedule:
    """Multiplied by `factor` at each milestone."""
    rate, factor = real_number("rate", rate), real_number("factor", factor)
    points = [whole_number("a milestone", point, minimum=0) for point in milestones]
    return lambda step: rate * factor ** sum(step >= point for point in points)


def exponential(rate: float, factor: float, steps: int) -> Schedule:
    """Multiplied by `factor` over every so many steps, smoothly."""
    rate, factor = real_number("rate", rate), real_number("factor", factor)
    whole_number("steps", steps, minimum=1)
    return lambda step: rate * math.pow(factor, step / steps)


def warmed_up(schedule: Schedule | float, steps: int) -> Schedule:
    """Rises in a straight line to meet the schedule after so many steps."""
    whole_number("steps", steps, minimum=1)
    return lambda step: rate_at(schedule, step) * min((step + 1) / steps, 1)


def rate_at(schedule: Schedule | float, step: int) -> float:
    return real_number("the rate", schedule(step) if callable(schedule) else schedule)
