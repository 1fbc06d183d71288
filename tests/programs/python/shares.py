"""Spends CPU time in each way that Python can run code, and prints the seconds of each path."""

import asyncio
import ctypes
import gc
import json
import multiprocessing
import sys
import threading
import time

UNIT = float(sys.argv[2])


def burn(units):
    end = time.thread_time() + units * UNIT
    while time.thread_time() < end:
        for _ in range(5000):
            pass


class Solver:
    def __init__(self):
        burn(3)


def größe():
    yield burn(1)


def generators():
    yield from größe()


async def coroutine():
    await asyncio.sleep(0)
    burn(1)


def called_back():
    burn(2)


def in_thread():
    burn(2)


def in_child():
    burn(1)


def collect():
    end = time.thread_time() + UNIT
    while time.thread_time() < end:
        gc.collect()


def timed(path, action):
    start = time.process_time()
    action()
    seconds[path] = time.process_time() - start


def run(worker):
    worker.start()
    worker.join()


def main():
    native = ctypes.CDLL(sys.argv[1])
    callback = ctypes.CFUNCTYPE(None)(called_back)
    prefix = "Solver." if sys.version_info >= (3, 11) else ""
    timed(f"<module>;main;timed;{prefix}__init__;burn", Solver)
    timed("<module>;main;generators;größe;burn", lambda: list(generators()))
    timed("<module>;main;coroutine;burn", lambda: asyncio.run(coroutine()))
    timed("main;call_back;called_back;burn", lambda: native.call_back(callback))
    timed("in_thread;burn", lambda: run(threading.Thread(target=in_thread)))
    timed("<module>;main;collect;[garbage collection]", collect)
    timed("<module>;main;[import];<module>;burn", lambda: __import__("slow_to_import"))
    run(multiprocessing.get_context("fork").Process(target=in_child))
    seconds["<module>;main;in_child;burn"] = UNIT
    print(json.dumps(seconds))


seconds = {}
main()
