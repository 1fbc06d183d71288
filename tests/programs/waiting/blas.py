"""OpenBLAS's second thread spins between small products, while the first runs Python."""

import time

import numpy as np

matrix = np.ones((200, 200))
for _ in range(10):
    product = matrix @ matrix
    until = time.thread_time() + 0.03
    while time.thread_time() < until:
        sum(range(20000))
