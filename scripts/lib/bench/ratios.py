"""Compares two servers' runs on a machine whose speed drifts."""

import math
import statistics
from collections.abc import Sequence


def paired_ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """The median of the rounds' ratios, and an interval around it.

    Runs of one round are close in time, so most of the drift cancels. From six rounds on, the
    interval holds the true median at least 95 times in 100, whatever the distribution.
    """
    ratios = sorted(a / b for a, b in zip(ours, theirs))
    count = len(ratios)
    left_out = max((number for number in range(count // 2)
                    if sum(math.comb(count, k) for k in range(number + 1)) <= 0.025 * 2**count),
                   default=0)
    return (f"{statistics.median(ratios):.2f} "
            f"({ratios[left_out]:.2f} to {ratios[-1 - left_out]:.2f})")
