"""Two functions open one region of the plug-in, in which only a worker works."""

import ctypes
import sys

plugin = ctypes.CDLL(sys.argv[1])


def fit():
    plugin.run(ctypes.c_double(0.12))


def predict():
    plugin.run(ctypes.c_double(0.06))


fit()
predict()
