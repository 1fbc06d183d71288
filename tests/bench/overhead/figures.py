"""Interleaves repeated measurements, and prints their medians with their spread."""

import random
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

Key = TypeVar("Key")
Result = TypeVar("Result")


def interleaved(
    rounds: int, keys: Sequence[Key], measure: Callable[[Key], Result]
) -> Mapping[Key, list[Result]]:
    """Measures each key once a round, in a new order, so that drift favours none."""
    results: dict[Key, list[Result]] = {key: [] for key in keys}
    shuffler = random.Random(1)
    for _ in range(rounds):
        for key in shuffler.sample(keys, len(keys)):
            results[key].append(measure(key))
    return results


def ratios(values: Iterable[float], bases: Iterable[float]) -> list[float]:
    """Round by round."""
    return [value / base for value, base in zip(values, bases, strict=True)]


def show(
    label: str, values: Iterable[float], unit: str, target: float | None = None
) -> None:
    """Prints the median and the quartiles, and how the median meets an upper bound."""
    values = list(values)
    low, median, high = statistics.quantiles(values, method="inclusive")
    line = f"  {label:<44} {median:>8.2f} {unit:<3} ({low:.2f} to {high:.2f})"
    if target is not None:
        line = f"{line:<82} {'within' if median <= target else 'OVER'} {target:g}"
    print(line, flush=True)
