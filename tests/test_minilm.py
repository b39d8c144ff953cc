"""The MiniLM example, on a tiny random model of the same form, against PyTorch's own layers."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn

from examples import minilm

WORDS = ["[PAD]", "[UNK]", "the", "cat", "sat", "on", "a", "mat"]
SENTENCES = ["the cat sat on the mat", "a dog", "a cat " * 20]
WIDTH, HEADS, POSITIONS, EPS = 12, 3, 16, 1e-3
IN_BERT = {
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


class Reference(nn.Module):
    def __init__(self):
        super().__init__()
        tables = {"word": len(WORDS), "position": POSITIONS, "token_type": 2}
        self.embeddings = nn.ModuleDict(
            {f"{name}_embeddings": nn.Embedding(rows, WIDTH) for name, rows in tables.items()}
            | {"LayerNorm": nn.LayerNorm(WIDTH, EPS)}
        )
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, HEADS, 20, 0, "gelu", EPS, batch_first=True)
            for _ in range(2)
        )
        torch.manual_seed(0)
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.5)

    def forward(self, ids, mask):
        word, position, token_type, norm = self.embeddings.values()
        x = norm(word(ids) + position(torch.arange(ids.shape[1])) + token_type(0 * ids))
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=~mask)
        means = [row[kept].mean(0) for row, kept in zip(x, mask, strict=True)]
        return nn.functional.normalize(torch.stack(means))

    def as_bert(self):
        weights = self.embeddings.state_dict(prefix="embeddings.")
        for n, layer in enumerate(self.layers):
            for kind in ("weight", "bias"):
                parts = {new: layer.get_parameter(f"{old}.{kind}") for old, new in IN_BERT.items()}
                thirds = layer.get_parameter(f"self_attn.in_proj_{kind}").chunk(3)
                for name, third in zip(("query", "key", "value"), thirds, strict=True):
                    parts[f"attention.self.{name}"] = third.clone()
                weights |= {f"encoder.layer.{n}.{name}.{kind}": w for name, w in parts.items()}
        return weights


@pytest.fixture
def folder(tmp_path):
    config = {"model_type": "bert", "hidden_act": "gelu", "layer_norm_eps": EPS}
    config |= {"num_attention_heads": HEADS, "num_hidden_layers": 2}
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file(Reference().as_bert(), tmp_path / "model.safetensors")
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def test_embeddings_and_their_cosines(folder, monkeypatch, capsys):
    model = minilm.Model(folder)
    ids, mask = model.tokenize(SENTENCES)
    assert mask.sum(axis=1).tolist() == [6, 2, POSITIONS]
    expected = Reference()(torch.from_numpy(ids), torch.from_numpy(mask)).detach().numpy()
    np.testing.assert_allclose(model.embed(ids, mask), expected, rtol=0, atol=1e-5)

    monkeypatch.setattr("sys.argv", ["minilm.py", "--model", str(folder), *SENTENCES])
    minilm.main()
    cosines = " ".join(f"{cosine:5.2f}" for cosine in expected @ expected[1])
    assert f"{cosines}  a dog\n" in capsys.readouterr().out


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("{}")])
def test_a_damaged_model_is_refused(file, damage, folder, monkeypatch):
    damage(folder / file)
    monkeypatch.setattr("sys.argv", ["minilm.py", "--model", str(folder)])
    with pytest.raises(SystemExit, match="cannot be loaded"):
        minilm.main()
