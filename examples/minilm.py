"""Sentence embeddings from MiniLM: `python examples/minilm.py [SENTENCE ...]`.

Prints how alike the sentences are. It needs `pip install ".[minilm]"`.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import cinnlite.onnx

MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2, as ONNX
MAX_TOKENS = 256  # as in sentence-transformers
SENTENCES = [
    "A man is playing a guitar on stage.",
    "The musician strums a few chords for the crowd.",
    "The compiler fused both loops into one.",
    "Vectorized code runs much faster than scalar code.",
    "It has been raining all week.",
]


def embed(model, tokenizer, sentences):
    """For each sentence, the direction of the mean of its tokens."""
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(sentences)
    ids, mask = np.array([(e.ids, e.attention_mask) for e in encoded]).swapaxes(0, 1)
    tokens = model(input_ids=ids, attention_mask=mask, token_type_ids=0 * ids)
    total = (tokens * mask[:, :, None]).sum(axis=1)
    return total / np.linalg.norm(total, axis=1, keepdims=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--model", default=MODEL, help="a name on Hugging Face, or a folder")
    options = parser.parse_args()

    def find(file):
        folder = Path(options.model).expanduser()
        return str(folder / file) if folder.is_dir() else hf_hub_download(options.model, file)

    try:
        model = cinnlite.onnx.load(find("onnx/model.onnx"))
        tokenizer = Tokenizer.from_file(find("tokenizer.json"))
    except Exception as error:  # tokenizers raises nothing narrower
        sys.exit(f"the model {options.model} cannot be loaded: {error}")
    vectors = embed(model, tokenizer, options.sentences)
    print("The cosine of each pair of sentences:")
    for cosines, sentence in zip(vectors @ vectors.T, options.sentences, strict=True):
        print(*(f"{cosine:5.2f}" for cosine in cosines), "", sentence)


if __name__ == "__main__":
    main()
