"""Prints the CPU seconds that it spends in each of two functions."""

import time

import numba
import numpy as np


@numba.njit
def sweep(b, a):
    for i in range(1, len(a) - 1):
        b[i] = np.sin(a[i - 1]) + a[i]


@numba.njit
def damp(b, a):
    for i in range(len(a)):
        b[i] = np.sqrt(a[i]) / 3


a, b = np.ones(100_000), np.zeros(100_000)
for kernel, seconds in [(sweep, 1.5), (damp, 0.5)]:
    kernel(b, a)
    start = time.thread_time()
    while time.thread_time() - start < seconds:
        for _ in range(20):
            kernel(b, a)
    print(f"__main__.{kernel.__name__}", time.thread_time() - start)
