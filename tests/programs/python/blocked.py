"""Blocks in two threads, each under a call from C."""

import os
import threading


def read_input(_):
    os.read(0, 1)  # first thread


def take(lock):
    lock.acquire()  # second thread


lock = threading.Lock()
lock.acquire()
threading.Thread(target=lambda: list(map(take, [lock])), daemon=True).start()
print("ready", flush=True)
list(map(read_input, [0]))
