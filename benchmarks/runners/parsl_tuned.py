"""Parsl, tuned: it prefetches, polls each millisecond and writes no debug log."""

from functools import partial

from benchmarks.runners import parsl

start = partial(parsl.start, logging=False, prefetch_capacity=64, poll_period=1)
