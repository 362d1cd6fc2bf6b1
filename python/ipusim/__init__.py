"""A cycle-approximate simulator of Graphcore's IPU.

`run` simulates a program: a file, a dict or a `Graph`. `model` simulates an ONNX model or a PyTorch module.
`optimizer` steps over a model's weights, and a `Rule` defines a new kind.
`sweep` and `sweep_optimizer` time every combination of some values, here or on a cluster.
`tune` finds a model's fastest set-up.
"""

from ._errors import DoesNotFitError, Error, FaultError, FileError, InputError, LimitError, MaxCyclesError
from ._expr import Expr, Param, Tensor, fn
from ._graph import Graph
from ._native import VERSION
from ._result import Result
from ._rule import Rule
from ._run import model, optimizer, run
from ._sweep import Rows, sweep, sweep_optimizer
from ._tune import Tuned, tune

__version__ = VERSION

__all__ = [
    "DoesNotFitError",
    "Error",
    "Expr",
    "FaultError",
    "FileError",
    "Graph",
    "InputError",
    "LimitError",
    "MaxCyclesError",
    "Param",
    "Result",
    "Rows",
    "Rule",
    "Tensor",
    "Tuned",
    "fn",
    "model",
    "optimizer",
    "run",
    "sweep",
    "sweep_optimizer",
    "tune",
]

# Tracebacks and pickles then use the public names.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
