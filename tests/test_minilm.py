"""The MiniLM example, on a tiny model with the same inputs."""

import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from examples import minilm
from tests.onnx.building import parsed

WORDS = ["[PAD]", "[UNK]", "the", "cat", "sat", "on", "a", "mat"]
TABLE = np.random.default_rng(0).standard_normal((len(WORDS), 12), "f4")


@pytest.fixture
def folder(tmp_path):
    inputs = ", ".join(
        f"int64[n, t] {x}" for x in ("input_ids", "attention_mask", "token_type_ids")
    )
    model = parsed(f"g ({inputs}) => (float[n, t, 12] y) {{ y = Gather(w, input_ids) }}", w=TABLE)
    (tmp_path / "onnx").mkdir()
    onnx.save(model, tmp_path / "onnx/model.onnx")
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def test_the_cosines(folder, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["minilm.py", "--model", str(folder), "the cat sat", "a dog"])
    minilm.main()
    a, b = TABLE[[2, 3, 4]].sum(0), TABLE[[6, 1]].sum(0)
    assert f"{a @ b / np.sqrt(a @ a * (b @ b)):5.2f}  1.00  a dog\n" in capsys.readouterr().out


@pytest.mark.parametrize("file", ["onnx/model.onnx", "tokenizer.json"])
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("{}")])
def test_a_damaged_model_is_refused(file, damage, folder, monkeypatch):
    damage(folder / file)
    monkeypatch.setattr("sys.argv", ["minilm.py", "--model", str(folder)])
    with pytest.raises(SystemExit, match="cannot be loaded"):
        minilm.main()
