"""Taking turns, so that a machine's drift hits every contender alike."""

from collections.abc import Awaitable, Callable
from statistics import median

Sampler = Callable[[], Awaitable[float]]


async def medians(*samplers: Sampler, rounds: int) -> list[float]:
    """Each sampler's median. A further tenth of the rounds goes first, as a warm-up that does not count."""
    samples: list[list[float]] = [[] for _ in samplers]
    turns = list(zip(samplers, samples, strict=True))
    for _ in range(rounds + rounds // 10):
        for sampler, taken in turns:
            taken.append(await sampler())
        turns.reverse()
    return [median(taken[-rounds:]) for taken in samples]
