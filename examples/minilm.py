"""Sentence embeddings from MiniLM, in plain NumPy: `python examples/minilm.py [SENTENCE ...]`.

Prints how alike the sentences are. It needs `pip install ".[minilm]"`.
"""

import argparse
import json
import math
import sys
import time
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from scipy.special import erf
from tokenizers import Tokenizer

import cinnlite as cl

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # as in sentence-transformers
SENTENCES = [
    "A man is playing a guitar on stage.",
    "The musician strums a few chords for the crowd.",
    "The compiler fused both loops into one.",
    "Vectorized code runs much faster than scalar code.",
    "It has been raining all week.",
]


def dense(x, w, name):
    return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]


def layer_norm(x, w, name, eps):
    x = x - x.mean(axis=-1, keepdims=True)
    x = x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + eps)
    return x * w[f"{name}.weight"] + w[f"{name}.bias"]


def attention(x, mask, w, heads):
    batch, tokens, width = x.shape
    q, k, v = (
        dense(x, w, f"attention.self.{name}").reshape(batch, tokens, heads, -1).swapaxes(1, 2)
        for name in ("query", "key", "value")
    )
    scores = np.where(mask[:, None, None, :], q @ k.mT / math.sqrt(width // heads), -np.inf)
    e = np.exp(scores - scores.max(axis=-1, keepdims=True))
    mixed = e @ v / e.sum(axis=-1, keepdims=True)
    return dense(mixed.swapaxes(1, 2).reshape(x.shape), w, "attention.output.dense")


@cl.jit
def look_up(ids, w, eps):
    x = w["word_embeddings.weight"][ids] + w["token_type_embeddings.weight"][0]
    return layer_norm(x + w["position_embeddings.weight"][: ids.shape[1]], w, "LayerNorm", eps)


@cl.jit
def layer(x, mask, w, heads, eps):
    """The weights are arguments, so one kernel serves every layer."""
    x = layer_norm(x + attention(x, mask, w, heads), w, "attention.output.LayerNorm", eps)
    h = dense(x, w, "intermediate.dense")
    h = 0.5 * h * (1 + erf(h * math.sqrt(0.5)))
    return layer_norm(x + dense(h, w, "output.dense"), w, "output.LayerNorm", eps)


@cl.jit
def pool(x, mask):
    """The direction of the mean of each sentence's tokens."""
    total = x.sum(axis=1, where=mask[:, :, None])
    return total / np.sqrt((total * total).sum(axis=-1, keepdims=True))


class Model:
    """A BERT encoder from a folder, or by its name on Hugging Face."""

    def __init__(self, name=MODEL):
        def find(file):
            folder = Path(name).expanduser()
            return folder / file if folder.is_dir() else Path(hf_hub_download(str(name), file))

        def part(prefix):
            return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}

        config = json.loads(find("config.json").read_bytes())
        if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
            raise ValueError("it is not a BERT with GELU")
        self.heads, self.eps = config["num_attention_heads"], config["layer_norm_eps"]
        weights = load_file(find("model.safetensors"))
        self.tables = part("embeddings.")
        self.layers = [part(f"encoder.layer.{n}.") for n in range(config["num_hidden_layers"])]
        self.tokenizer = Tokenizer.from_str(find("tokenizer.json").read_text("utf-8"))
        longest = min(MAX_TOKENS, len(self.tables["position_embeddings.weight"]))
        self.tokenizer.enable_truncation(longest)
        self.tokenizer.enable_padding(pad_to_multiple_of=16)  # so that few shapes need kernels

    def tokenize(self, sentences):
        """The ids of the tokens, and which of them are not padding."""
        encoded = self.tokenizer.encode_batch(sentences)
        ids, mask = [e.ids for e in encoded], [e.attention_mask for e in encoded]
        return np.array(ids), np.array(mask, bool)

    def embed(self, ids, mask):
        """A unit vector for each sentence."""
        x = look_up(ids, self.tables, self.eps)
        for weights in self.layers:
            x = layer(x, mask, weights, self.heads, self.eps)
        return pool(x, mask)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--model", default=MODEL, help="a name on Hugging Face, or a folder")
    options = parser.parse_args()
    try:
        model = Model(options.model)
    except Exception as error:  # tokenizers raises nothing narrower
        sys.exit(f"the model {options.model} cannot be loaded: {error}")

    ids, mask = model.tokenize(options.sentences)
    start = time.perf_counter()
    vectors = model.embed(ids, mask)
    first = time.perf_counter() - start
    later = cl.benchmark(model.embed, ids, mask, seconds=0.2).seconds["cinnlite"]

    print("The cosine of each pair of sentences:")
    for cosines, sentence in zip(vectors @ vectors.T, options.sentences, strict=True):
        print(*(f"{cosine:5.2f}" for cosine in cosines), "", sentence)
    print(
        f"{len(ids)}x{ids.shape[1]} tokens: {first:.1f} s with the build, then {later * 1e3:.1f} ms"
    )


if __name__ == "__main__":
    try:
        main()
    except cl.Error as error:
        sys.exit(str(error))
