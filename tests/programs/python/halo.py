"""A stencil with NumPy and mpi4py, for about so many seconds of CPU time."""

import sys
import time

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD


def exchange(grid):
    up, down = (world.rank + 1) % world.size, (world.rank - 1) % world.size
    world.Sendrecv(grid[1], up, recvbuf=grid[-1], source=down)
    world.Sendrecv(grid[-2], down, recvbuf=grid[0], source=up)


def smooth(grid):
    for _ in range(20):
        grid[1:-1] = 0.5 * (grid[2:] + grid[:-2])
    return np.abs(np.fft.rfft(grid @ grid.T)).max()


grid = np.random.default_rng(world.rank).random((300, 300))
while world.allreduce(time.process_time(), MPI.MAX) < float(sys.argv[1]):
    exchange(grid)
    smooth(grid)
