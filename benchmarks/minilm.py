"""Times MiniLM beside PyTorch and ONNX Runtime: `python -m benchmarks.minilm`.

Each engine has a process of its own and the same number of threads, and goes from token ids to unit
vectors, which must be within 1e-4 of PyTorch's. A figure is the best of three rounds' medians.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tqdm import tqdm

import cinnlite as cl
from benchmarks.processes import apart
from benchmarks.report import table
from examples.minilm import MODEL, SENTENCES, Model

ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
SHAPES = [(1, 32), (8, 128)]
TOLERANCE = 1e-4

Embed = Callable[[Any, Any], Any]  # from ids and their mask


def with_torch() -> Embed:
    torch, transformers = import_module("torch"), import_module("transformers")
    torch.set_num_threads(cl.get_num_threads())
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(MODEL).eval()
    model.pooler = None  # whose result is not used

    @torch.inference_mode()
    def embed(*batch: Any) -> Any:
        ids, mask = map(torch.from_numpy, batch)
        total = (model(ids, mask).last_hidden_state * mask[:, :, None]).sum(1)
        return torch.nn.functional.normalize(total).numpy()

    return embed


def with_onnxruntime() -> Embed:
    onnxruntime = import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cl.get_num_threads()
    session = onnxruntime.InferenceSession(hf_hub_download(ONNX_MODEL, "onnx/model.onnx"), options)

    def embed(ids: Any, mask: Any) -> Any:
        feed = {"input_ids": ids, "attention_mask": mask.astype("int64"), "token_type_ids": 0 * ids}
        total = (session.run(None, feed)[0] * mask[:, :, None]).sum(1)
        return total / np.linalg.norm(total, axis=-1, keepdims=True)

    return embed


ENGINES = {"cinnlite": lambda: Model().embed, "torch": with_torch, "onnxruntime": with_onnxruntime}


def batch(model: Model, rows: int, tokens: int) -> tuple[Any, Any]:
    """Real text. The first row fills the shape, and the last has some padding."""
    model.tokenizer.enable_truncation(tokens)
    return model.tokenize([" ".join((SENTENCES * 4)[row:]) for row in range(rows)])


def embeddings(engine: str, batches: list[Any]) -> list[Any]:
    embed = ENGINES[engine]()
    return [embed(*batch) for batch in batches]


def measure(engine: str, batches: list[Any], expected: list[Any]) -> list[tuple[float, float]]:
    """For each batch, the median seconds of a call and the largest error."""
    embed, results = ENGINES[engine](), []
    for batch, vectors in zip(batches, expected, strict=True):
        error = float(np.abs(embed(*batch) - vectors).max())
        if not error <= TOLERANCE:
            raise SystemExit(f"{engine} differs from PyTorch by {error:.1e}")
        results.append((cl.benchmark(embed, *batch, seconds=1.5).seconds["cinnlite"], error))
    return results


def main() -> None:
    model = Model()
    batches = [batch(model, *shape) for shape in SHAPES]
    expected = apart(embeddings, "torch", batches)
    rounds: dict[str, list[Any]] = {engine: [] for engine in ENGINES}
    for engine in tqdm([*ENGINES] * 3, disable=None):
        rounds[engine].append(apart(measure, engine, batches, expected))
    rows = []
    for n, (ids, _) in enumerate(batches):
        (ours, error), *peers = (min(results[n] for results in rounds[e]) for e in ENGINES)
        times = [f"{seconds * 1e3:.2f} ({seconds / ours:.2f}x)" for seconds, _ in peers]
        rows.append(["{}x{}".format(*ids.shape), f"{ours * 1e3:.2f}", *times, f"{error:.1e}"])
    print(table([f"ms, {cl.get_num_threads()} threads", *ENGINES, "largest error"], rows))


if __name__ == "__main__":
    main()
