"""Writes ONNX's small op tests into a folder. Their inputs become initializers, so each has values and weights."""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

LARGEST_FILE = 3000

warnings.simplefilter("ignore")
for case in collect_testcases(None):
    inputs = case.data_sets[0][0] if case.data_sets else [None]
    if all(isinstance(array, np.ndarray | np.generic) for array in inputs):
        graph = case.model.graph
        for value, array in zip(graph.input, inputs, strict=True):
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), value.name))
        if case.model.ByteSize() <= LARGEST_FILE:
            onnx.save(case.model, Path(sys.argv[1], f"{case.name}.onnx"))
