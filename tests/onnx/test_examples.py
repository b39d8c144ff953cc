"""The examples that classify a picture and generate text, on tiny models with their interfaces."""

import numpy as np
import onnx
import pytest
from PIL import Image

from cinnlite.onnx import load
from examples import classify, generate
from tests.onnx.building import parsed


@pytest.mark.needs("gcc")
def test_classify(tmp_path):
    text = """g (float[1, 3, 224, 224] x) => (float[1, 1000] y) {
        means = ReduceMean<keepdims = 0>(x, image)  y = MatMul(means, w) }"""
    w = np.random.default_rng(0).standard_normal((3, 1000), "f4")
    onnx.save(parsed(text, image=np.array([2, 3]), w=w), tmp_path / "resnet18.onnx")
    (tmp_path / "labels.txt").write_text("".join(f"class {n}\r\n" for n in range(1000)))
    lines = classify.classify(Image.new("RGB", (300, 200), (255, 51, 0)), tmp_path).splitlines()
    scores = (np.array([1, 0.2, 0]) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225] @ w
    assert [line.partition("%  ")[2] for line in lines] == [
        f"class {n}" for n in np.argsort(-scores)[:5]
    ]


def test_generate(monkeypatch):
    """The next token is the sum of all so far, which only the cache has."""
    text = """g (int64[n, t] ids, float[n, 1, p, 1] past)
        => (float[n, 97] y, float[n, 1, q, 1] all) {
        f = Cast<to = 1>(ids)  new = Unsqueeze(f, odd)  all = Concat<axis = 2>(past, new)
        s = ReduceSum<keepdims = 0>(all, rest)  k = Cast<to = 7>(s)  m = Mod(k, count)
        y = OneHot(m, count, values) }"""
    constants = {"odd": [1, 3], "rest": [1, 2, 3], "count": 97, "values": np.float32([0, 1])}
    model = load(parsed(text, **{name: np.array(x) for name, x in constants.items()}))
    for name in "PASTS", "HEADS", "DEPTH":
        monkeypatch.setattr(generate, name, 1)
    tokens = [*generate.generate(model, np.array([[1, 2], [2, 3]]), 7)]
    assert np.transpose(tokens).tolist() == [
        [first * 2**n % 97 for n in range(7)] for first in (3, 5)
    ]
