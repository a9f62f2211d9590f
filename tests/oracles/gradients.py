"""Gradients by central differences."""

import numpy as np


def slopes(function, point, step=1e-5):
    steps = step * np.eye(len(point))
    return np.array([(function(point + s) - function(point - s)) / (2 * step) for s in steps])
