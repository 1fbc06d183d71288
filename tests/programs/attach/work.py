"""Alternates quickly between two functions, of which only one calls zlib."""

import sys
import time
import zlib


def count():
    return sum(i * i for i in range(20000))


def pack(data):
    return zlib.compress(data)


print("ready", flush=True)
sys.stdin.readline()
text = str(list(range(10000))).encode()
until = time.process_time() + 0.8
while time.process_time() < until:
    count()
    pack(text)
