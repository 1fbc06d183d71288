"""Spends the CPU seconds given in the interpreter, in C modules and in NumPy."""

import json
import re
import sys
import time

import numpy


def fibonacci(n):
    return n if n < 2 else sum(map(fibonacci, (n - 1, n - 2)))


random = numpy.random.default_rng(1)
while time.process_time() < float(sys.argv[1]):
    matrix = random.random((150, 150))
    numpy.linalg.solve(matrix @ matrix.T, numpy.sort(numpy.exp(matrix)))
    numpy.fft.fft2(matrix)
    re.findall(r"\d+", json.dumps(matrix[:20].tolist()))
    fibonacci(19)
