"""Loading and calling whole models."""

import subprocess
import sys
import warnings

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import cinnlite as cl
from cinnlite.onnx import load
from cinnlite.tracing.variants import Variant
from tests.onnx.building import parsed


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "f4")


def agree(proto, *inputs, model=None, reference=ReferenceEvaluator):
    model = model or load(proto)
    feed = {x.name: value for x, value in zip(model.get_inputs(), inputs, strict=True)}
    for got, expected in zip(model.run(None, feed), reference(proto).run(None, feed), strict=True):
        margin = 2e-5 * np.abs(expected).max(initial=1)
        np.testing.assert_allclose(got, expected, 0, margin, strict=True)


def runtime(proto):
    return pytest.importorskip("onnxruntime").InferenceSession(proto.SerializeToString())


def dense():
    text = (
        "g (float[n, 4] x) => (float[n, 32] y, float[n, 32] z) { y = Gemm(x, w, b)  z = Relu(y) }"
    )
    return parsed(text, w=normal(4, 32), b=normal(32))


def test_the_session(tmp_path):
    onnx.save(dense(), path := tmp_path / 'a model */ "x".ONNX'.replace("/", ""), "protobuf")
    x, model = normal(3, 4), load(path)
    assert [x[:3] for x in model.get_inputs()] == [("x", ["n", 4], "tensor(float)")]
    agree(dense(), x, model=model)
    for other in load(str(path)), load(path.read_bytes()):
        for given in np.asfortranarray(x), x.tolist(), x.astype(">f4"):
            np.testing.assert_allclose(other.run(["z"], {"x": given})[0], model(x)[1], 1e-5)


def test_wrong_inputs_are_named():
    model, x = load(dense()), normal(3, 4)
    model(x)  # so that its kernel is tried first
    for call, message in [
        (lambda: model(X=x), r"\['x'\].*\['X'\]"),
        (lambda: model(x, x), "each of its inputs once"),
        (lambda: model(x.astype(float)), "'x' takes float32, not float64"),
        (lambda: model(x.T), r"'x' takes the shape \['n', 4\], not \[4, 3\]"),
        (lambda: model.run(["w"], {"x": x}), r"outputs \['y', 'z'\]"),
    ]:
        with pytest.raises(cl.Error, match=message):
            call()


def test_results_are_the_callers_own():
    text = "g (float[2] x) => (float[2] a, float[2] b) { a = Identity(x)  b = Identity(w) }"
    model, x = load(parsed(text, w=np.ones(2, "f4"))), np.ones(2, "f4")
    for _ in range(2):
        for y in model(x):
            assert y.tolist() == [1, 1]
            y[:] = 7


def test_bad_files(tmp_path):
    whole = dense().SerializeToString()
    for model in b"", b"\xff" * 99, whole[:-300], b"<html>", tmp_path / "absent.onnx", tmp_path:
        with pytest.raises(cl.Error, match="cannot be read"):
            load(model)
    text = "g (float[2] x) => (float[2] y) { a = own.Odd(x)  y = RandomNormalLike(a) }"
    with pytest.raises(cl.Error, match=r"RandomNormalLike, own\.Odd"):
        load(parsed(text))


def test_external_weights_stay_in_the_models_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    onnx.save(
        dense(), folder / "m.onnx", save_as_external_data=True, location="w", size_threshold=0
    )
    agree(dense(), normal(2, 4), model=load(folder / "m.onnx"))
    with pytest.raises(cl.Error, match="by its path"):
        load((folder / "m.onnx").read_bytes())
    (folder / "w").rename(tmp_path / "w")
    (folder / "link").symlink_to(tmp_path / "w")
    for location in "../w", str(tmp_path / "w"), "link":
        proto = onnx.load(folder / "m.onnx", load_external_data=False)
        for tensor in proto.graph.initializer:
            next(x for x in tensor.external_data if x.key == "location").value = location
        (folder / "other.onnx").write_bytes(proto.SerializeToString())
        with pytest.raises(cl.Error, match="cannot be read"):
            load(folder / "other.onnx")


def doubling(depth):
    head = '<domain: "own", opset_import: ["": 21, "own": 1]>'
    bodies = (
        f"{head} f{n} (x) => (y) {{ a = own.f{n + 1}(x) y = own.f{n + 1}(a) }}"
        for n in range(depth)
    )
    last = f"{head} f{depth} (x) => (y) {{ y = Identity(x) }}"
    return parsed("g () => (float[1] y) { y = own.f0(w) }" + " ".join([*bodies, last]), w=normal(1))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: parsed("g () => (float[n] y) { y = ConstantOfShape(w) }", w=np.array([2**40])),
            "elements",
        ),
        (
            lambda: parsed(
                "g () => (float[1, 1, 1] y) { y = LRN<size = 999999999>(w) }", w=normal(1, 1, 1)
            ),
            "elements",
        ),
        (
            lambda: parsed(
                """g () => (float[n] a, float[n] b, float[n] c) {
                a = ConstantOfShape(w)  b = ConstantOfShape(w)  c = ConstantOfShape(w) }""",
                w=np.array([2**27]),
            ),
            "bytes",
        ),
        (lambda: doubling(40), "deep"),
        pytest.param(lambda: doubling(28), "nodes", marks=pytest.mark.long),
    ],
)
def test_a_tiny_file_cannot_take_the_machine(make, message):
    with pytest.raises(cl.Error, match=message):
        load(make())()


def test_an_index_outside_is_an_error():
    model = load(parsed("g (int64[1] k) => (float[1] y) { y = Gather(w, k) }", w=normal(99)))
    with pytest.raises(cl.BoundsError):
        model([99])


@pytest.mark.parametrize("size", [(13, 18), pytest.param((5, 6), marks=pytest.mark.long)])
def test_a_residual_block(size):
    text = """g (float[2, 32, h, w] x) => (float[2, 32, i, j] y) {
        a = Conv<pads = [1, 0, 1, 2]>(x, dense, v)  b = BatchNormalization(a, v, v, v, positive)
        c = PRelu(b, slopes)  d = Conv<group = 32, pads = [1, 1, 1, 1]>(c, each)  e = Add(d, x)
        y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(e) }"""
    weights = {"dense": normal(32, 32, 3, 3), "each": normal(32, 1, 3, 3), "v": normal(32)}
    agree(
        parsed(text, positive=normal(32) ** 2 + 1, slopes=normal(32, 1, 1), **weights),
        normal(2, 32, *size),
    )


def test_one_kernel_serves_further_sizes(monkeypatch):
    text = """g (float[n, t, 8] x) => (float[n, t, 2, 4] y) {
        s = Shape<end = 2>(x)  whole = Concat<axis = 0>(s, heads)  a = Reshape(x, whole)
        t = Gather(s, one)  steps = Range(zero, t, one)  f = Cast<to = 1>(steps)
        b = Unsqueeze(f, last)  y = Add(a, b) }"""
    numbers = {"heads": [2, -1], "zero": 0, "one": 1, "last": [1, 2]}
    proto = parsed(text, **{name: np.array(x) for name, x in numbers.items()})
    model, built, build = load(proto), [], Variant.build
    monkeypatch.setattr(Variant, "build", lambda self: built.append(build(self)))
    for n in range(2, 9):
        agree(proto, normal(n, n + 7, 8), model=model)
    assert len(built) == 3


@pytest.mark.long
def test_loops_and_branches_on_data():
    text = """g (float[3] x) => (float[3] y, float[t, 3] rows) {
        y, rows = Loop(most, yes, x) <body = body (int64 t, bool go, float[3] a)
                => (bool on, float[3] b, float[3] c) {
            s = ReduceSum<keepdims = 0>(a)  is_low = Less(s, zero)
            b = If(is_low) <then_branch = p () => (float[3] r) { r = Abs(a) },
                            else_branch = q () => (float[3] r) { r = Add(a, a) }>
            on = Less(s, limit)  c = Neg(b) }> }"""
    proto = parsed(
        text,
        most=np.array(50),
        yes=np.array(True),
        zero=np.zeros((), "f4"),
        limit=np.array(99, "f4"),
    )
    model = load(proto)
    for x in [-1, -2, 1], [0, 0, 0], [500, 0, 0]:
        agree(proto, np.float32(x), model=model, reference=runtime)


@pytest.mark.long
@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers(op, gates):
    text = f"""g (float[30, 3, 5] x, int32[3] lengths)
        => (float[30, 2, 3, 16] y, float[2, 3, 16] h) {{
        y, h = {op}<hidden_size = 16, direction = "bidirectional">(x, w, r, b, lengths) }}"""
    weights = {
        "w": normal(2, 16 * gates, 5),
        "r": normal(2, 16 * gates, 16) / 8,
        "b": normal(2, 32 * gates),
    }
    agree(parsed(text, **weights), normal(30, 3, 5), np.int32([30, 4, 17]), reference=runtime)


MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
#include "model.h"

int main(int argc, char **argv) {
    void *memory = malloc(CINNLITE_MODEL_WEIGHTS_BYTES);
    float x[4] = {1, 2, 3, 4}, y[32], z[32];
    if (!fread(memory, CINNLITE_MODEL_WEIGHTS_BYTES, 1, fopen(argv[argc - 1], "rb"))) return 1;
    return -model(x, memory, y, z) || !fwrite(z, sizeof z, 1, stdout);
}
"""


@pytest.mark.needs("gcc")
@pytest.mark.parametrize("target", ["host", "portable"])
def test_exported_with_its_weights(tmp_path, target):
    kernel = load(dense(), target=target).kernel(x := np.float32([[1, 2, 3, 4]]))
    assert kernel.export(tmp_path) == kernel.export(tmp_path)
    assert "int model(const float *x, const void *weights, " in (tmp_path / "model.h").read_text()
    (tmp_path / "main.c").write_text(MAIN)
    command = "gcc -O2 -Wall -Werror main.c model.c -lm -pthread"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    got = np.frombuffer(subprocess.check_output(["./a.out", "model.weights"], cwd=tmp_path), "f4")
    np.testing.assert_array_equal(got, kernel(x)[1][0])
    np.testing.assert_allclose(got, np.maximum(x[0] @ normal(4, 32) + normal(32), 0), 1e-5)

    load(dense(), target=target).kernel(normal(2, 4)).export(tmp_path / "other")
    assert subprocess.run(["./a.out", "other/model.weights"], cwd=tmp_path, check=False).returncode
    (tmp_path / "model.weights").write_text("mine")
    (tmp_path / "model.c").unlink()
    with pytest.raises(cl.Error, match="not written by cinnlite"):
        kernel.export(tmp_path)
    assert not (tmp_path / "model.c").exists()


def test_weights_are_held_once_for_all_kernels():
    model = load(
        parsed("g (float[n, 64] x) => (float[n, 40] y) { y = MatMul(x, w) }", w=normal(64, 40))
    )
    (first,), (second,) = (model.kernel(normal(n, 64))._weights.values() for n in (1, 2))
    assert np.shares_memory(first, second)
    assert first.ctypes.data % 64 == 0


def test_the_key_of_a_kernel_has_no_weights():
    text = "g (float[1, 64] x) => (float[1, 32] y) { y = MatMul(x, w) }"
    kernels = (
        load(parsed(text, w=w)).kernel(normal(1, 64))
        for w in (normal(64, 32), np.ones((64, 32), "f4"))
    )
    assert len({ascii(kernel._kernel._compilation.key) for kernel in kernels}) == 1


@pytest.mark.parametrize("depth", [200, 3000])
def test_products_of_bytes_are_exact(depth):
    text = f"""g (uint8[2, {depth}] a, uint8[1, {depth // 8}, 8, 8] x)
        => (int32[2, 32] y, int32[1, 32, 6, 6] z) {{
        y = MatMulInteger(a, b, zero)  z = ConvInteger(x, w, zero) }}"""
    rng = np.random.default_rng(0)
    a, x = (rng.integers(200, 256, shape, "u1") for shape in ((2, depth), (1, depth // 8, 8, 8)))
    b, w = (rng.integers(99, 128, shape, "i1") for shape in ((depth, 32), (32, depth // 8, 3, 3)))
    y, z = load(parsed(text, b=b, w=w, zero=np.uint8(3)))(a, x)
    seen = np.lib.stride_tricks.sliding_window_view(x.astype(int) - 3, (3, 3), (2, 3))
    assert (y == (a.astype(int) - 3) @ b).all()
    assert (z == np.einsum("nchwrs,ocrs->nohw", seen, w)).all()


def test_a_flag_chooses_between_branches_of_any_shapes():
    text = """g (bool c, float[n] x) => (float[m] y) {
        y = If(c) <then_branch = p () => (float[m] r) { r = Concat<axis = 0>(x, x) },
                   else_branch = q () => (float[m] r) { r = Add(x, w) }> }"""
    model = load(parsed(text, w=np.float32([1, 2])))
    assert model(True, [1, 2, 3]).tolist() == [1, 2, 3] * 2
    assert model(False, [1, 2]).tolist() == [2, 4]


def test_a_loop_whose_state_grows():
    text = """g (float[1] x) => (float[m] y) {
        y = Loop(most, , x) <body = body (int64 t, bool go, float[k] a) => (bool on, float[m] b) {
            on = Identity(go)  b = Concat<axis = 0>(a, x) }> }"""
    assert load(parsed(text, most=np.array(9)))([7]).tolist() == [7] * 10


def test_the_limit_on_values_that_shape_holds_in_any_order():
    text = "g (int64[n] x) => (float[m] y) { s = ReduceMax(x)  y = ConstantOfShape(s) }"
    model = load(parsed(text))
    assert len(model([1, 3])) == 3
    with pytest.raises(cl.Error, match="up to 64"):
        model(np.ones(99, int))


def test_a_sequence_has_a_length_that_it_can():
    text = """g (float[3, 1, 4] x, int32[1] n) => (float[3, 1, 1, 5] y) {
        y = RNN<hidden_size = 5>(x, w, r, , n) }"""
    model = load(parsed(text, w=normal(1, 5, 4), r=normal(1, 5, 5)))
    assert model(normal(3, 1, 4), [2]).any((1, 2, 3)).tolist() == [True, True, False]
    for length in -1, 4:
        with pytest.raises(cl.BoundsError):
            model(normal(3, 1, 4), [length])


def test_each_box_has_one_image():
    text = """g (float[1, 2, 4, 4] x, float[1, 4] b, int64[2] n) => (float[1, 2, 1, 1] y) {
        y = RoiAlign(x, b, n) }"""
    with pytest.raises(cl.Error, match="1 boxes, and 2 indices"):
        load(parsed(text))(normal(1, 2, 4, 4), [[0, 0, 2, 2]], [0, 0])


def test_pythons_own_numbers():
    model = load(parsed("g (uint8[n] x) => (uint8[n] y) { y = Identity(x) }"))
    assert (model([1, 255]).tolist(), model([]).tolist()) == ([1, 255], [])
    for value in [-1], [256], [1.5], [[1], [1, 2]]:
        with pytest.raises(cl.Error, match="'x'"):
            model(value)


@pytest.mark.long
def test_boxes_that_are_chosen_and_then_pooled():
    text = """g (float[1, 9, 4] b, float[1, 1, 9] s, float[1, 3, 8, 8] x) => (float[k, 3, 2, 2] y) {
        kept = NonMaxSuppression(b, s, most, overlap)  n = Gather<axis = 1>(kept, two)
        images = Gather<axis = 1>(kept, zero)  all = Gather(b, zero)  boxes = Gather(all, n)
        y = RoiAlign<output_height = 2, output_width = 2>(x, boxes, images) }"""
    constants = {"most": [9], "overlap": np.float32([0.2]), "two": 2, "zero": 0}
    proto = parsed(text, **{name: np.array(x) for name, x in constants.items()})
    corners = abs(normal(1, 9, 2, 2) * 3).cumsum(2).reshape(1, 9, 4)
    agree(proto, corners, normal(1, 1, 9), normal(1, 3, 8, 8), reference=runtime)


def test_a_weight_with_several_uses():
    text = """g (float[3, 32] x, int64[2] k) => (float[3, 32] a, float[3, 32] b, float[2, 32] c) {
        a = MatMul(x, w)  b = Gemm<transB = 1>(x, w)  c = Gather(w, k) }"""
    agree(parsed(text, w=normal(32, 32)), normal(3, 32), np.array([5, -1]))


def test_a_weight_that_is_also_an_input_may_be_replaced():
    text = "g (float[1, 4] x, float[4, 16] w) => (float[1, 16] y) { v = Neg(w)  y = MatMul(x, v) }"
    model, x = load(parsed(text, w=normal(4, 16))), normal(1, 4)
    for w, named in (
        (normal(4, 16), {}),
        (1 + normal(4, 16), {"w": 1 + normal(4, 16)}),
        (normal(4, 16), {}),
    ):
        np.testing.assert_allclose(model(x, **named), -x @ w, 1e-5, 1e-6)
    with pytest.raises(cl.Error, match="inputs are"):
        load(dense())(x, w=normal(4, 32))


def test_a_batch_norm_leaves_a_convolution_that_others_read():
    text = """g (float[1, 3, 4] x) => (float[1, 16, 4] a, float[1, 16, 4] b, float[1, 16, 4] c) {
        a = Conv(x, w)  b = BatchNormalization(a, v, v, v, p)
        d = Conv(x, w, v)  c = BatchNormalization<epsilon = 0.5>(d, v, p, v, p) }"""
    agree(parsed(text, w=normal(16, 3, 1), v=normal(16), p=normal(16) ** 2 + 1), normal(1, 3, 4))


@pytest.mark.long
def test_filters_too_many_to_keep_at_winograds_points():
    text = """g (float[2, 264, 7, 8] x) => (float[2, 260, 7, 8] y) {
        y = Conv<pads = [1, 1, 1, 1]>(x, w) }"""
    agree(parsed(text, w=normal(260, 264, 3, 3)), normal(2, 264, 7, 8), reference=runtime)


@pytest.mark.long
@pytest.mark.parametrize("seed", [0, 2, 17, 223])
def test_random_networks(seed):
    pytest.importorskip("tests.onnx.networks").check_network(seed)


@pytest.mark.long
@pytest.mark.parametrize("dynamo", [False, True])
def test_what_pytorch_exports(dynamo, tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(32, 4, 48, activation="gelu", batch_first=True)
    module = torch.nn.Sequential(torch.nn.Conv1d(5, 32, 3), torch.nn.BatchNorm1d(32), layer).eval()
    x, path = torch.randn(2, 5, 34), tmp_path / "model.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (x,), path, dynamo=dynamo)
    np.testing.assert_allclose(load(path)(x.numpy()), module(x).detach().numpy(), 0, 1e-5)


@pytest.mark.long
def test_the_command_line(tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "cinnlite", words[0], "m.ONNX", *words[1:]]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        return done.stdout + done.stderr

    (tmp_path / "m.ONNX").write_bytes(dense().SerializeToString())
    assert "give an example of the input 'x'" in run("explain")
    assert "m.weights" in run("emit", "x=float32[8,4]", "--out", "c", "--target", "portable")
    assert "onnxruntime" in run("bench", "float32[8,4]", "--seconds", "0.1")
    assert "Schedule" in run("tune", "float32[8,4]", "--seconds", "1")
