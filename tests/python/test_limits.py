"""Input past each limit is refused for that reason, with 2 GB of address space."""

import io
import json
import resource
import struct
import subprocess
import zipfile
import zlib

import numpy as np
import pytest
from conftest import BINARY

SYNC = {"op": "sync"}


def refusal(folder, *arguments, memory=2 * 10**9):
    done = subprocess.run(
        [BINARY, *arguments, "--json"],
        cwd=folder,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (memory, memory)),
        capture_output=True,
        timeout=120,
    )
    assert done.returncode == 2 and len(done.stderr) < 10_000, done.stderr[:1000]
    error = json.loads(done.stdout)["error"]
    return f"{error['kind']}: {error['message']}"


def save(folder, program):
    text = program if isinstance(program, str) else json.dumps({"format": 1, "program": [], **program})
    (folder / "p.json").write_text(text)
    return "p.json"


def tensor(shape, *ops, **fields):
    return {"tensors": {"x": {"type": "f32", "shape": shape, **fields}}, "program": ops, "outputs": ["x"]}


def doubling(levels, wrap=lambda level, call: call, leaf=SYNC):
    functions = {
        f"f{k}": [wrap(k, {"op": "call", "function": f"f{k - 1}"})] * 2 for k in range(1, levels + 1)
    }
    return {**tensor([], {"op": "call", "function": f"f{levels}"}), "functions": {"f0": [leaf], **functions}}


def nested(depth):
    return '{"format": 1, "program": [' + '{"op": "sequence", "body": [' * depth + "]}" * depth + "]}"


def repeated(name):
    return "+".join([f"${name}"] * 900)


def mapping(expr):
    return {"op": "map", "out": "x", "expr": expr}


def vertices(**fields):
    return {"op": "execute", "vertices": [fields]}


CASES = {
    "lists": (nested(100_000), "more than 512 deep"),
    "a chain of calls": (
        {"functions": {f"f{k}": [{"op": "call", "function": f"f{k + 1}"}] for k in range(50_000)}},
        "nested too deeply",
    ),
    "brackets": (tensor([], mapping("(" * 100_000)), "nested more than 200"),
    "axes": (tensor([1] * 100_000), "32 axes"),
    "a view's axes": (tensor([], mapping(f"x[{'None,' * 33}]")), "32 axes"),
    "elements": (tensor([2**24, 2**24 + 1]), "2^48 elements"),
    "tiles": ({"target": {"tiles": 65_537}}, "from 1 to 65536"),
    "replicas": ({"replicas": 65_537}, "from 1 to 65536"),
    "replicas that differ": (
        {
            **tensor([10**6], mapping("f32(replica_index())"), {"op": "all_reduce", "x": "x", "kind": "sum"}),
            "replicas": 60_000,
        },
        "no room for 60000 replicas",
    ),
    "off-chip bytes": (tensor([2**42 + 1], mapping="remote"), "16.0 TiB"),
    "off-chip values": (tensor([10**10], mapping="host", init=1), "no room for the 40000000000 bytes"),
    "calls": (doubling(60), "calls expand"),
    "calls that read indices": (
        doubling(
            30,
            lambda k, call: {"op": "counted_loop", "end": 2, "index": f"i{k}", "body": [call]},
            mapping("+".join(f"i{k}" for k in range(1, 31))),
        ),
        "calls expand",
    ),
    "names": (doubling(16, lambda k, call: {**call, "name": "n" * 100_000}), "names take"),
    "string parameters": (
        {**tensor([], mapping(repeated("c"))), "params": {"a": "x", "b": repeated("a"), "c": repeated("b")}},
        "string parameters",
    ),
    "a listing's parameters": (
        {**tensor([], vertices(tile=0, kernel="$a" * 10**5)), "params": {"a": "alu;" * 10**5}},
        "string parameters",
    ),
    "vertices": (
        tensor(
            [10**6], vertices(**{"for": {"a": 10**5, "b": 10**5}}, tile=0, cycles=1, reads=["x[$a]", "x[$b]"])
        ),
        "at most 4194304 vertices",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_program_past_a_limit(tmp_path, case):
    program, mention = CASES[case]
    message = refusal(tmp_path, "run", save(tmp_path, program))
    assert message.startswith("limit: ") and mention in message


def chain_of_parameters(count):
    params = {f"a{k}": f"$(a{k + 1} + 1)" for k in range(count)}
    return {**tensor([], mapping("x + $a0")), "params": {**params, f"a{count}": 0}}


def loops(depth, op=SYNC):
    return {"program": [op]} if depth == 0 else loops(depth - 1, {"op": "repeat", "count": 1, "body": [op]})


def balanced_sum(operators):
    if operators == 0:
        return "x"
    left = (operators - 1) // 2
    return f"({balanced_sum(left)} + {balanced_sum(operators - 1 - left)})"


def substituted(depth):
    params = {f"p{k}": f"x + $p{k + 1}" for k in range(1, depth)}
    return {**tensor([], mapping("$p1")), "params": {**params, f"p{depth}": "x"}}


BOUNDARIES = {
    "brackets": (200, lambda n: tensor([], mapping("abs(" * n + "x" + ")" * n))),
    "brackets with operators": (200, lambda n: tensor([], mapping("x + x * (" * n + "x" + ")" * n))),
    "a chain": (1000, lambda n: tensor([], mapping("x" + " + x" * n))),
    "a chain of signs": (1000, lambda n: tensor([], mapping("-" * n + "x"))),
    "operators": (4096, lambda n: tensor([], mapping(balanced_sum(n)))),
    "parameters": (100, chain_of_parameters),
    "string parameters": (4, substituted),
    "loops": (127, loops),
    "axes": (32, lambda n: tensor([1] * n)),
    "tiles": (65_536, lambda n: {"target": {"tiles": n}}),
    "replicas": (65_536, lambda n: {"replicas": n}),
    "variables of a vertex": (
        32,
        lambda n: tensor([], vertices(**{"for": {f"v{k}": 1 for k in range(n)}}, tile=0, cycles=1)),
    ),
}


@pytest.mark.parametrize("case", BOUNDARIES)
def test_a_stated_limit_is_the_real_one(tmp_path, case):
    most, program = BOUNDARIES[case]
    done = subprocess.run([BINARY, "run", save(tmp_path, program(most))], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr[:1000]
    assert refusal(tmp_path, "run", save(tmp_path, program(most + 1))).startswith("limit: ")


@pytest.mark.parametrize(
    "program",
    [
        pytest.param(
            {
                "tensors": {
                    "x": {"type": "f16", "shape": [4100, 4100]},
                    "y": {"type": "f16", "shape": [4100**2], "mapping": {"like": "x.T.reshape(-1)"}},
                },
                "program": [{"op": "fill", "dst": "y", "value": 1}],
            },
            id="a layout like a flattened transpose",
        ),
        pytest.param(
            {
                "replicas": 200,
                "tensors": {
                    "shared": {"type": "f32", "shape": [4 * 10**6], "init": 1},
                    "most": {"type": "f32"},
                    "x": {"type": "f32"},
                },
                "program": [
                    {"op": "map", "out": "x", "expr": "f32(replica_index())"},
                    {"op": "all_reduce", "x": "x", "kind": "sum"},
                    {"op": "reduce", "kind": "max", "x": "shared", "out": "most"},
                    {"op": "map", "out": "x", "expr": "x + most"},
                ],
                "outputs": ["x"],
            },
            id="replicas that read one large tensor",
        ),
    ],
)
def test_the_host_needs_little_memory_for(tmp_path, program):
    done = subprocess.run(
        [BINARY, "run", save(tmp_path, program), "--threads", "1"],
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (600 * 10**6,) * 2),
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr[:1000]


def test_a_file_past_the_limit(tmp_path):
    with open(tmp_path / "large.json", "wb") as file:
        file.truncate(5 << 30)
    for arguments in [["large.json"], ["/dev/zero"], [save(tmp_path, {}), "--target", "large.json"]]:
        assert "has over 256.0 MiB of text" in refusal(tmp_path, "run", *arguments)


def test_a_long_name_is_not_quoted_whole(tmp_path):
    assert "unknown op `xxx" in refusal(tmp_path, "run", save(tmp_path, {"program": [{"op": "x" * 10**6}]}))


def test_running_out_of_memory_within_the_limits_is_an_error_too(tmp_path):
    program = tensor([4 * 10**6], init=[0] * 4 * 10**6)
    assert "no memory left" in refusal(tmp_path, "run", save(tmp_path, program), memory=400 * 10**6)


def bomb(path, elements, claimed_size=None):
    """An archive of one array, whose header is followed by 3 GiB of zeros."""
    header, packer = io.BytesIO(), zlib.compressobj(wbits=-15)
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (elements,)}
    )
    start = packer.compress(header.getvalue()) + packer.flush(zlib.Z_FULL_FLUSH)
    zeros = packer.compress(bytes(1 << 24)) + packer.flush(zlib.Z_FULL_FLUSH)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", start + zeros * 192 + packer.flush())
    # What was stored is declared to be deflated, in both of the archive's headers.
    data, size = bytearray(path.read_bytes()), header.tell() + (claimed_size or 3 << 30)
    for method in [8, data.rindex(b"PK\x01\x02") + 10]:
        struct.pack_into("<H", data, method, zipfile.ZIP_DEFLATED)
        struct.pack_into("<I", data, method + 14, size)
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("elements", "claimed_size", "mention"),
    [(3 << 28, None, "expand to over 2.0 GiB"), (4, None, "expand to over 2.0 GiB"), (4, 16, "damaged")],
)
def test_an_archive_that_expands_without_bound(tmp_path, elements, claimed_size, mention):
    bomb(tmp_path / "bomb.npz", elements, claimed_size)
    assert mention in refusal(tmp_path, "run", save(tmp_path, tensor([4])), "--input", "bomb.npz")
    assert mention in refusal(tmp_path, "optimizer", "bomb.npz", "--kind", "adam")
