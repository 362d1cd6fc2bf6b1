"""Each op's gradient against PyTorch's. Every operand is a weight, so one step of plain SGD shows its gradient."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx_models import SMALL_CHIP, normal, parse

import ipusim

ROWS, PICTURES = (3, 4), (2, 4, 5, 6)
INDICES = torch.tensor([[2, 0, 0, -1], [1, 1, 2, 0]])
LABELS = torch.tensor([3, -100, 0])
CONSTANTS = {
    "indices": INDICES.numpy(),
    "pairs": np.array([[0, 1], [2, 3], [0, 1]]),
    "classes": LABELS.numpy(),
    "class_weights": np.float32([1, 2, 3, 4]),
    "zero": np.float32(0),
    "half": np.float32(0.5),
    "three": np.float32(3),
    "one": np.int64(1),
    "scales": np.float32([1, 1, 2, 1.5]),
}
CLASS_WEIGHTS = torch.tensor(CONSTANTS["class_weights"])


def ints(**lists):
    return " ".join(f"{name} = Constant<value_ints={list(values)}>()" for name, values in lists.items())


UNARY = {
    "Abs": torch.abs,
    "Neg": torch.neg,
    "Sin": torch.sin,
    "Cos": torch.cos,
    "Erf": torch.erf,
    "Exp": torch.exp,
    "Reciprocal": torch.reciprocal,
    "Relu": F.relu,
    "Sigmoid": torch.sigmoid,
    "Tanh": torch.tanh,
    "Gelu": F.gelu,
    'Gelu<approximate="tanh">': lambda a: F.gelu(a, approximate="tanh"),
    "Elu<alpha=0.7>": lambda a: F.elu(a, 0.7),
    "Selu": F.selu,
    "LeakyRelu<alpha=0.2>": lambda a: F.leaky_relu(a, 0.2),
    "ThresholdedRelu<alpha=0.3>": lambda a: F.threshold(a, 0.3, 0),
    "HardSigmoid<alpha=0.5>": lambda a: F.hardsigmoid(3 * a),
    "HardSwish": F.hardswish,
    "Softplus": F.softplus,
    "Mish": F.mish,
    "Softmax<axis=0>": lambda a: a.softmax(0),
    "LogSoftmax": lambda a: a.log_softmax(-1),
    "Transpose": lambda a: a.T,
    "Flatten<axis=0>": lambda a: a.reshape(1, -1),
    "Trilu<upper=0>": torch.tril,
    "ReduceSum": lambda a: a.sum((0, 1), True),
}
REDUCTIONS = {
    "ReduceMean": torch.mean,
    "ReduceMax": torch.amax,
    "ReduceMin": torch.amin,
    "ReduceProd": torch.prod,
    "ReduceL1": lambda a, axis: a.abs().sum(axis),
    "ReduceL2": lambda a, axis: a.norm(dim=axis),
    "ReduceSumSquare": lambda a, axis: a.square().sum(axis),
}
BINARY = {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Div": torch.div,
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Sum": torch.add,
    "Mean": lambda a, b: (a + b) / 2,
    "Mod<fmod=1>": torch.fmod,
    "PRelu": lambda a, b: F.prelu(a, b),
}
ON_PICTURES = {
    "MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>": lambda a: F.max_pool2d(a, 3, 2, 1),
    "MaxPool<kernel_shape=[2,2], dilations=[2,2]>": lambda a: F.max_pool2d(a, 2, 1, 0, 2),
    "MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>": lambda a: F.max_pool2d(a, 2, ceil_mode=True),
    "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>": lambda a: F.avg_pool2d(a, 3, 1, 1, False, False),
    "AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>": lambda a: F.avg_pool2d(
        a, 2, ceil_mode=True
    ),
    "GlobalAveragePool": lambda a: a.mean((2, 3), True),
    "GlobalMaxPool": lambda a: a.amax((2, 3), True),
    "LRN<size=3, alpha=0.5>": lambda a: F.local_response_norm(a, 3, 0.5),
    'DepthToSpace<blocksize=2, mode="CRD">': lambda a: F.pixel_shuffle(a, 2),
}
NORM = [PICTURES, (4,), (4,)]

# The nodes that make `y` from the weights `a`, `b` and `c`; the same in PyTorch; and the weights' shapes.
CASES = [
    *((f"y = {op}(a)", same, [ROWS]) for op, same in UNARY.items()),
    *((f"y = {op}(a, b)", same, [ROWS, (4,)]) for op, same in BINARY.items()),
    *((f"y = {op}(a)", same, [PICTURES]) for op, same in ON_PICTURES.items()),
    *(
        (f"{ints(axes=[1])} y = {op}<keepdims=0>(a, axes)", lambda a, same=same: same(a, 1), [ROWS])
        for op, same in REDUCTIONS.items()
    ),
    *(
        (f"s = {op}(a) y = Mul(s, a)", lambda a, same=same: same(a) * a, [ROWS])
        for op, same in {
            "Floor": torch.floor,
            "Ceil": torch.ceil,
            "Round": torch.round,
            "Sign": torch.sign,
        }.items()
    ),
    ("p = Abs(a) y = Log(p)", lambda a: a.abs().log(), [ROWS]),
    ("p = Abs(a) y = Sqrt(p)", lambda a: a.abs().sqrt(), [ROWS]),
    ("p = Abs(a) y = Pow(p, b)", lambda a, b: a.abs() ** b, [ROWS, (4,)]),
    ("y = Pow(a, three)", lambda a: a**3, [ROWS]),
    ("y = Clip(a, zero, half)", lambda a: a.clamp(0, 0.5), [ROWS]),
    ("m = Less(a, b) y = Where(m, a, b)", lambda a, b: a.where(a < b, b), [ROWS, (3, 1)]),
    ("d = Cast<to=11>(a) y = CastLike(d, half)", lambda a: a.double().float(), [ROWS]),
    # These meet zeros and ties, where a careless rule gives NaN or counts twice.
    (f"{ints(axes=[1])} r = Relu(a) y = ReduceProd(r, axes)", lambda a: a.relu().prod(1, True), [(8, 2)]),
    (
        f"{ints(axes=[1])} r = Clip(a, zero, half) y = ReduceMax(r, axes)",
        lambda a: a.clamp(0, 0.5).amax(1, True),
        [ROWS],
    ),
    ("z = Sub(a, a) s = ReduceL2(z) y = Add(s, a)", lambda a: (a - a).norm() + a, [ROWS]),
    (
        "d = Mul(a, zero) z = Add(d, a) w = Sub(z, a) y = Softplus(w)",
        lambda a: F.softplus(a * 0 + a - a),
        [ROWS],
    ),
    (
        "k = Floor(a) z = Sub(a, a) s = Mul(z, k) t = Add(s, b) y = Max(t, b)",
        lambda a, b: ((a - a) * a.floor() + b).maximum(b),
        [ROWS, ROWS],
    ),
    ("y = MatMul(a, b)", torch.matmul, [(2, 3, 4), (4, 5)]),
    ("y = MatMul(a, b)", torch.matmul, [(2, 1, 3, 4), (3, 4, 2)]),
    ("y = MatMul(a, b)", torch.matmul, [(4,), (2, 4, 3)]),
    (
        "y = Gemm<transA=1, transB=1, alpha=2.0, beta=0.5>(a, b, c)",
        lambda a, b, c: 2 * a.T @ b.T + c / 2,
        [(4, 3), (5, 4), (5,)],
    ),
    (
        'y = Einsum<equation="bij,bkj->kb">(a, b)',
        lambda a, b: torch.einsum("bij,bkj->kb", a, b),
        [(2, 3, 4), (2, 5, 4)],
    ),
    ('y = Einsum<equation="ii->i">(a)', torch.diagonal, [(3, 3)]),
    (
        "y = Conv<strides=[2,1], pads=[1,2,1,2], dilations=[1,2], group=2>(a, b, c)",
        lambda a, b, c: F.conv2d(a, b, c, (2, 1), (1, 2), (1, 2), 2),
        [PICTURES, (6, 2, 3, 2), (6,)],
    ),
    ("y = Conv<strides=[2]>(a, b)", lambda a, b: F.conv1d(a, b, None, 2), [(2, 3, 8), (4, 3, 3)]),
    (
        "y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,0]>(a, b, c)",
        lambda a, b, c: F.conv_transpose2d(a, b, c, 2, 1, (1, 0)),
        [PICTURES, (4, 3, 3, 3), (3,)],
    ),
    ("y = LayerNormalization(a, b, c)", lambda a, b, c: F.layer_norm(a, (4,), b, c), [ROWS, (4,), (4,)]),
    ("y = RMSNormalization(a, b)", lambda a, b: F.rms_norm(a, (4,), b, 1e-5), [ROWS, (4,)]),
    ("y = GroupNormalization<num_groups=2>(a, b, c)", lambda a, b, c: F.group_norm(a, 2, b, c), NORM),
    ("y = InstanceNormalization(a, b, c)", lambda a, b, c: F.instance_norm(a, weight=b, bias=c), NORM),
    (
        "y = BatchNormalization(a, b, c, class_weights, class_weights)",
        lambda a, b, c: F.batch_norm(a, CLASS_WEIGHTS, CLASS_WEIGHTS, b, c),
        NORM,
    ),
    (
        "y, m, v = BatchNormalization<training_mode=1>(a, b, c, class_weights, class_weights)",
        lambda a, b, c: F.batch_norm(a, None, None, b, c, True),
        NORM,
    ),
    (
        f"{ints(axes=[0, 2, 3])} m = ReduceMean<keepdims=0>(a, axes) v = ReduceSumSquare<keepdims=0>(a, axes) y = BatchNormalization(a, b, c, m, v)",
        lambda a, b, c: (
            ((a - a.mean((0, 2, 3), True)) / a.square().sum((0, 2, 3), True).sqrt()) * b[:, None, None]
            + c[:, None, None]
        ),
        NORM,
    ),
    (
        "y = Attention<is_causal=1>(a, b, c)",
        lambda a, b, c: F.scaled_dot_product_attention(a, b, c, is_causal=True, enable_gqa=True),
        [(2, 4, 3, 5), (2, 2, 3, 5), (2, 2, 3, 6)],
    ),
    (
        "y = Attention(a, a, a, b)",
        lambda a, b: F.scaled_dot_product_attention(a, a, a, b),
        [PICTURES, (5, 5)],
    ),
    ("y = Gather(a, indices)", lambda a: a[INDICES], [ROWS]),
    ("n = Neg(a) y = Gather<axis=1>(n, indices)", lambda a: -a[:, INDICES], [ROWS]),
    ("y = GatherElements(a, indices)", lambda a: a.gather(0, INDICES % 3), [ROWS]),
    ("y = GatherND(a, pairs)", lambda a: a[[0, 2, 0], [1, 3, 1]], [ROWS]),
    ("y = CumSum<reverse=1, exclusive=1>(a, one)", lambda a: a.flip(1).cumsum(1).flip(1) - a, [ROWS]),
    ("y = Concat<axis=1>(a, b, a)", lambda a, b: torch.cat([a, b, a], 1), [ROWS, (3, 2)]),
    ("l, r = Split<axis=1, num_outputs=2>(a) y = Mul(l, r)", lambda a: a[:, :2] * a[:, 2:], [ROWS]),
    ("s = SplitToSequence<keepdims=0>(a) y = SequenceAt(s, one)", lambda a: a[1], [ROWS]),
    (f"{ints(s=[-1], e=[-9], x=[1], t=[-2])} y = Slice(a, s, e, x, t)", lambda a: a.flip(1)[:, ::2], [ROWS]),
    (f"{ints(s=[2, 3, 4])} y = Expand(a, s)", lambda a: a.expand(2, 3, 4), [(3, 1)]),
    (f"{ints(s=[2, 3])} y = Tile(a, s)", lambda a: a.repeat(2, 3), [ROWS]),
    (
        f"{ints(s=[1], t=[0, -1])} u = Unsqueeze(a, s) v = Squeeze(u, s) y = Reshape(v, t)",
        lambda a: a.flatten(1),
        [PICTURES],
    ),
    ("y = SpaceToDepth<blocksize=2>(a)", lambda a: F.pixel_unshuffle(a, 2), [(2, 1, 4, 6)]),
    *(
        (
            f'{ints(p=[0, 0, 1, 2, 0, 0, 2, 0])} y = Pad<mode="{mode}">(a, p)',
            lambda a, same=same: F.pad(a, (2, 0, 1, 2), same),
            [PICTURES],
        )
        for mode, same in {
            "constant": "constant",
            "reflect": "reflect",
            "edge": "replicate",
            "wrap": "circular",
        }.items()
    ),
    (
        'y = Resize<mode="linear">(a, , scales)',
        lambda a: F.interpolate(a, None, (2, 1.5), "bilinear"),
        [PICTURES],
    ),
    (
        'y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(a, , scales)',
        lambda a: F.interpolate(a, None, (2, 1.5)),
        [PICTURES],
    ),
    ("y = NegativeLogLikelihoodLoss<ignore_index=-100>(a, classes)", lambda a: F.nll_loss(a, LABELS), [ROWS]),
    (
        "y = SoftmaxCrossEntropyLoss<ignore_index=-100>(a, classes, class_weights)",
        lambda a: F.cross_entropy(a, LABELS, CLASS_WEIGHTS),
        [ROWS],
    ),
    (
        'y = SoftmaxCrossEntropyLoss<ignore_index=-100, reduction="none">(a, classes)',
        lambda a: F.cross_entropy(a, LABELS, reduction="none"),
        [ROWS],
    ),
]


def assert_gradients_match(nodes, same, weights):
    tensors = [torch.tensor(weight, requires_grad=True) for weight in weights.values()]
    result = same(*tensors)
    factors = normal(*result.shape, seed=9)
    loss = (result * torch.tensor(factors)).sum()
    loss.backward()

    text = f"(float{list(result.shape) or ''} g) => (float loss) {{ {nodes} terms = Mul(y, g) loss = ReduceSum(terms) }}"
    model = parse(text, {**CONSTANTS, **weights}, opset=23)
    frozen = [name for name in ["class_weights"] if "Loss" in nodes and name in nodes]
    new = ipusim.model(
        model, inputs={"g": factors}, train="sgd0", learning_rate=1, freeze=frozen, params=SMALL_CHIP
    ).outputs
    np.testing.assert_allclose(new["loss"], [loss.item()], rtol=1e-4, atol=1e-4)
    for (name, old), tensor in zip(weights.items(), tensors, strict=True):
        np.testing.assert_allclose(old - new[name], tensor.grad, rtol=1e-4, atol=2e-5, err_msg=name)


@pytest.mark.parametrize(("nodes", "same", "shapes"), CASES, ids=[case[0] for case in CASES])
def test_a_gradient_is_pytorchs(nodes, same, shapes):
    weights = {"abc"[number]: normal(*shape, seed=number) for number, shape in enumerate(shapes)}
    assert_gradients_match(nodes, same, weights)


KINKS = {
    op: UNARY[op]
    for op in ["Abs", "Relu", "Elu<alpha=0.7>", "Selu", "LeakyRelu<alpha=0.2>", "Softplus", "Mish"]
}


@pytest.mark.parametrize("op", KINKS)
def test_a_gradient_at_a_kink_is_pytorchs(op):
    assert_gradients_match(f"y = {op}(a)", KINKS[op], {"a": np.float32([-40, -3, -1, 0, 1, 3, 40])})


def test_an_op_without_a_gradient_is_named():
    text = "(float[4] x) => (float loss) { y, mean = LayerNormalization(a, x) loss = ReduceSum(mean) }"
    with pytest.raises(ipusim.InputError, match=r"(?s)LayerNormalization.*has no gradient.*freeze"):
        ipusim.model(parse(text, {"a": normal(4)}), train="sgd0")
