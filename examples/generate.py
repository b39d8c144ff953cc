"""Text from distilgpt2, with its key-value cache: `python examples/generate.py [PROMPT]`.

The first run exports the model from PyTorch. It needs `pip install ".[models]"`.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np

import cinnlite.onnx

MODEL = "distilbert/distilgpt2"
PASTS, HEADS, DEPTH = 12, 12, 64  # the keys and the values of six layers
MAX_TOKENS = 1024


def export(path):
    """From new tokens and the cache, it gives the scores of the next token and a longer cache."""
    import torch
    import transformers

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = transformers.AutoModelForCausalLM.from_pretrained(
                MODEL, attn_implementation="eager"
            )

        def forward(self, ids, *pasts):
            cache = transformers.DynamicCache(zip(pasts[::2], pasts[1::2], strict=True))
            seen = torch.arange(pasts[0].shape[2] + ids.shape[1])
            places = seen[pasts[0].shape[2] :]
            mask = torch.where(seen <= places[:, None], 0.0, -torch.inf)[None, None]
            how = {"attention_mask": mask, "position_ids": places[None], "logits_to_keep": 1}
            scores = self.model(ids, past_key_values=cache, **how).logits[:, -1]
            return scores, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    axes = {"ids": {0: "batch", 1: "tokens"}}
    axes |= {f"past.{n}": {0: "batch", 2: "past"} for n in range(PASTS)}
    pasts = (torch.zeros(2, HEADS, 5, DEPTH) for _ in range(PASTS))
    how = {"input_names": [*axes], "dynamic_axes": axes, "opset_version": 17, "dynamo": False}
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        draft = path.with_suffix(".part")
        torch.onnx.export(Step().eval(), (torch.ones(2, 3, dtype=int), *pasts), draft, **how)
    draft.rename(path)


def generate(model, ids, count):
    """The likeliest token each time, for each row of `ids`."""
    pasts = [np.zeros((len(ids), HEADS, 0, DEPTH), "float32")] * PASTS
    names = [x.name for x in model.get_inputs()]
    for _ in range(count):
        scores, *pasts = model.run(None, dict(zip(names, [ids, *pasts], strict=True)))
        ids = scores.argmax(-1, keepdims=True)
        yield ids[:, 0]


def main():
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best thing about a compiler is")
    parser.add_argument("--tokens", type=int, default=40)
    parser.add_argument("--file", type=Path, default=Path("out/models/distilgpt2.onnx"))
    options, tokenizer = parser.parse_args(), Tokenizer.from_pretrained(MODEL)
    ids = tokenizer.encode(options.prompt).ids
    if not 0 < len(ids) <= MAX_TOKENS - options.tokens:
        parser.error(f"give a prompt that leaves room for the rest within {MAX_TOKENS} tokens")
    if not options.file.exists():
        export(options.file)
    model = cinnlite.onnx.load(options.file)
    ids += [token.item() for token in generate(model, np.array([ids]), options.tokens)]
    print(tokenizer.decode(ids))


if __name__ == "__main__":
    main()
