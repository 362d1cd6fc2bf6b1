"""What PyTorch's exporter would lose of training: batch norms' mode, and where gradients stop."""

from __future__ import annotations

from functools import cache
from typing import Any

DETACHED = "ipusim.detached"
"""The key of an `Identity`'s metadata that tells the importer to pass no gradient through it."""


def translations(trains: bool) -> dict[Any, Any]:
    import torch

    aten = torch.ops.aten
    table: dict[Any, Any] = {
        aten._native_batch_norm_legit_functional.default: _batch_norm,
        _stop_gradient(): _detached,
    }
    return {**table, aten.embedding.default: _embedding} if trains else table


def mark_stopped_gradients(traced: Any) -> None:
    """Puts an op that the exporter keeps in place of each `detach`, and before each `no_grad` block."""
    import torch

    def is_float(node: Any) -> bool:
        value = node.meta.get("val") if isinstance(node, torch.fx.Node) else None
        return isinstance(value, torch.Tensor) and value.is_floating_point()

    for module in traced.graph_module.modules():
        if not isinstance(module, torch.fx.GraphModule):
            continue
        for node in list(module.graph.nodes):
            if node.target == torch.ops.aten.detach.default and is_float(node):
                node.target = _stop_gradient()
            elif getattr(node.target, "__name__", "") == "wrap_with_set_grad_enabled" and not node.args[0]:
                for operand in filter(is_float, node.all_input_nodes):
                    with module.graph.inserting_before(node):
                        stopped = module.graph.call_function(_stop_gradient(), (operand,))
                    stopped.meta = {**node.meta, "val": operand.meta["val"]}
                    node.replace_input_with(operand, stopped)
        module.recompile()


@cache
def _stop_gradient() -> Any:
    import torch

    torch.library.define("ipusim::stop_gradient", "(Tensor x) -> Tensor")
    torch.library.register_fake("ipusim::stop_gradient", lambda x: torch.empty_like(x))
    return torch.ops.ipusim.stop_gradient.default


def _detached(x: Any) -> Any:
    from onnxscript import opset18 as op

    same = op.Identity(x)
    same.producer().metadata_props[DETACHED] = "true"
    return same


def _embedding(
    weight: Any, indices: Any, padding_idx: int = -1, scale_grad_by_freq: bool = False, sparse: bool = False
) -> Any:
    """The row that stands for padding gets no gradient."""
    from onnxscript import opset18 as op

    if scale_grad_by_freq:
        raise NotImplementedError("an embedding with `scale_grad_by_freq` cannot be trained")
    rows = op.Gather(weight, indices)
    if padding_idx < 0:
        return rows
    return op.Where(op.Unsqueeze(op.Equal(indices, padding_idx), [-1]), _detached(rows), rows)


def _batch_norm(
    input: Any, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, momentum: float, eps: float
) -> tuple[Any, ...]:
    """The exporter's own translation drops the training mode, for onnxruntime's sake."""
    from onnxscript import opset18 as op

    if weight is None:
        weight = op.CastLike(op.Constant(value_floats=[1.0] * mean.shape[0]), input)
    if bias is None:
        bias = op.CastLike(op.Constant(value_floats=[0.0] * mean.shape[0]), input)
    output, *moved = op.BatchNormalization(
        input, weight, bias, mean, variance, epsilon=eps, momentum=1 - momentum, training_mode=int(training)
    )
    # Only PyTorch's own backward pass reads the second and the third.
    return output, *moved, *moved
