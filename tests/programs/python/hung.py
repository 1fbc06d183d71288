"""Each rank waits for a message, at a line of its own kind."""

import os

from mpi4py import MPI


def exchange(world):
    if world.rank == 0:
        world.recv(source=1)  # first
    elif world.rank == 1:
        os.read(os.pipe()[0], 1)  # blocked
    else:
        world.recv(source=1)  # others


MPI.COMM_WORLD.Barrier()
print("ready", flush=True)
exchange(MPI.COMM_WORLD)
