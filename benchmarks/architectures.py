"""Five seeded, randomly weighted architectures that are commonly deployed through ONNX on CPUs."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

Feed = dict[str, NDArray[Any]]


def _normal(seed: int, *shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def _finish(module: Module, feed: Feed) -> tuple[Module, Feed]:
    """Randomise norms and zero biases, and calibrate batch-norm statistics on the feed."""
    import torch
    from torch import nn

    module.eval()
    with torch.no_grad():
        for layer in module.modules():
            if isinstance(layer, (nn.BatchNorm1d, nn.BatchNorm2d, nn.LayerNorm, nn.GroupNorm)):
                layer.weight.uniform_(0.7, 1.3)
                layer.bias.normal_(0.0, 0.1)
            if isinstance(layer, (nn.BatchNorm1d, nn.BatchNorm2d)):
                layer.momentum = 1.0
                layer.train()
        for name, parameter in module.named_parameters():
            if "bias" in name and not parameter.any():
                parameter.normal_(0.0, 0.02)
        module(*(torch.from_numpy(value) for value in feed.values()))
    return module.eval(), feed


def yolov8() -> tuple[Module, Feed]:
    """Object detection: YOLOv8-nano at 320x320, with box decoding and without NMS."""
    import torch
    from torch import nn

    size, classes, bins, strides = 320, 80, 16, (8, 16, 32)

    def conv(cin: int, cout: int, kernel: int = 1, stride: int = 1) -> Module:
        layer = nn.Conv2d(cin, cout, kernel, stride, kernel // 2, bias=False)
        return nn.Sequential(layer, nn.BatchNorm2d(cout, eps=1e-3), nn.SiLU())

    def branch(cin: int, width: int) -> Module:
        return nn.Sequential(conv(cin, width, 3), conv(width, width, 3), nn.Conv2d(width, width, 1))

    class C2f(nn.Module):
        def __init__(self, cin: int, cout: int, depth: int = 1, shortcut: bool = False) -> None:
            super().__init__()
            half = cout // 2
            self.shortcut = shortcut
            self.expand, self.merge = conv(cin, cout), conv((2 + depth) * half, cout)
            self.blocks = nn.ModuleList(
                nn.Sequential(conv(half, half, 3), conv(half, half, 3)) for _ in range(depth)
            )

        def forward(self, x: Tensor) -> Tensor:
            parts = list(self.expand(x).chunk(2, 1))
            for block in self.blocks:
                y = block(parts[-1])
                parts.append(parts[-1] + y if self.shortcut else y)
            return self.merge(torch.cat(parts, 1))

    class Yolo(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            stem = [conv(3, 16, 3, 2), conv(16, 32, 3, 2), C2f(32, 32, 1, True)]
            self.stage3 = nn.Sequential(*stem, conv(32, 64, 3, 2), C2f(64, 64, 2, True))
            self.stage4 = nn.Sequential(conv(64, 128, 3, 2), C2f(128, 128, 2, True))
            self.stage5 = nn.Sequential(conv(128, 256, 3, 2), C2f(256, 256, 1, True))
            self.spp_in, self.spp_out = conv(256, 128), conv(512, 256)
            self.pool, self.up = nn.MaxPool2d(5, 1, 2), nn.Upsample(scale_factor=2)
            self.top4, self.top3 = C2f(384, 128), C2f(192, 64)
            self.down3, self.down4 = conv(64, 64, 3, 2), conv(128, 128, 3, 2)
            self.out4, self.out5 = C2f(192, 128), C2f(384, 256)
            self.boxes = nn.ModuleList(branch(c, 4 * bins) for c in (64, 128, 256))
            self.scores = nn.ModuleList(branch(c, classes) for c in (64, 128, 256))
            self.dfl = nn.Conv2d(bins, 1, 1, bias=False)
            self.dfl.weight.data.copy_(torch.arange(bins).view(1, bins, 1, 1))
            axes = [torch.arange(size // s) + 0.5 for s in strides]
            grids = [torch.cartesian_prod(axis, axis).flip(1) for axis in axes]
            scales = [torch.full((len(g),), float(s)) for g, s in zip(grids, strides, strict=True)]
            self.register_buffer("anchors", torch.cat(grids).T.contiguous()[None])
            self.register_buffer("scales", torch.cat(scales))

        def forward(self, images: Tensor) -> Tensor:
            p3 = self.stage3(images)
            p4 = self.stage4(p3)
            pyramid = [self.spp_in(self.stage5(p4))]
            for _ in range(3):
                pyramid.append(self.pool(pyramid[-1]))
            p5 = self.spp_out(torch.cat(pyramid, 1))
            p4 = self.top4(torch.cat([self.up(p5), p4], 1))
            p3 = self.top3(torch.cat([self.up(p4), p3], 1))
            p4 = self.out4(torch.cat([self.down3(p3), p4], 1))
            p5 = self.out5(torch.cat([self.down4(p4), p5], 1))
            levels = [
                torch.cat([box(x), score(x)], 1).flatten(2)
                for x, box, score in zip((p3, p4, p5), self.boxes, self.scores, strict=True)
            ]
            box, score = torch.cat(levels, 2).split([4 * bins, classes], 1)
            box = self.dfl(box.view(1, 4, bins, -1).transpose(1, 2).softmax(1))
            before, after = box.view(1, 4, -1).chunk(2, 1)
            low, high = self.anchors - before, self.anchors + after
            xywh = torch.cat([(low + high) / 2, high - low], 1) * self.scales
            return torch.cat([xywh, score.sigmoid()], 1)

    torch.manual_seed(1)
    images = np.random.default_rng(1).random((1, 3, size, size), dtype=np.float32)
    return _finish(Yolo(), {"images": images})


def segformer() -> tuple[Module, Feed]:
    """Semantic segmentation: SegFormer-B0 at 192x192 with the 19 Cityscapes classes."""
    import torch
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    class Segmenter(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = SegformerForSemanticSegmentation(SegformerConfig(num_labels=19))

        def forward(self, pixel_values: Tensor) -> Tensor:
            return self.model(pixel_values=pixel_values).logits

    torch.manual_seed(2)
    return _finish(Segmenter(), {"pixel_values": _normal(2, 1, 3, 192, 192)})


def conformer() -> tuple[Module, Feed]:
    """Speech recognition: an 8-layer wav2vec2-Conformer CTC model on 1 s of 16 kHz audio."""
    import torch
    from transformers import Wav2Vec2ConformerConfig, Wav2Vec2ConformerForCTC

    config = Wav2Vec2ConformerConfig(
        vocab_size=32,
        hidden_size=256,
        num_hidden_layers=8,
        num_attention_heads=4,
        intermediate_size=1024,
        hidden_act="swish",
        conv_dim=(256,) * 7,
        position_embeddings_type="relative",
        max_source_positions=500,
    )

    class Recogniser(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = Wav2Vec2ConformerForCTC(config)

        def forward(self, waveform: Tensor) -> Tensor:
            return self.model(waveform).logits.log_softmax(-1)

    torch.manual_seed(3)
    return _finish(Recogniser(), {"waveform": _normal(3, 1, 16000)})


def crnn() -> tuple[Module, Feed]:
    """Text recognition: CRNN (VGG features, two bidirectional LSTMs) on a 32x256 line."""
    import torch
    from torch import nn

    def conv(cin: int, cout: int, kernel: int = 3, norm: bool = False) -> Module:
        layer = nn.Conv2d(cin, cout, kernel, padding=(kernel - 1) // 2)
        nn.init.kaiming_normal_(layer.weight)
        return nn.Sequential(layer, nn.BatchNorm2d(cout) if norm else nn.Identity(), nn.ReLU())

    class Crnn(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            halve, squash = nn.MaxPool2d(2), nn.MaxPool2d(2, (2, 1), (0, 1))
            self.features = nn.Sequential(
                *(conv(1, 64), halve, conv(64, 128), halve),
                *(conv(128, 256, norm=True), conv(256, 256), squash),
                *(conv(256, 512, norm=True), conv(512, 512), squash),
                conv(512, 512, 2, norm=True),
            )
            self.lstm1 = nn.LSTM(512, 256, bidirectional=True)
            self.lstm2 = nn.LSTM(256, 256, bidirectional=True)
            self.project, self.classify = nn.Linear(512, 256), nn.Linear(512, 97)
            nn.init.kaiming_normal_(self.project.weight)
            nn.init.kaiming_normal_(self.classify.weight)

        def forward(self, image: Tensor) -> Tensor:
            x = self.features(image).squeeze(2).permute(2, 0, 1)
            x = self.project(self.lstm1(x)[0])
            return self.classify(self.lstm2(x)[0]).transpose(0, 1)

    torch.manual_seed(4)
    return _finish(Crnn(), {"image": _normal(4, 1, 1, 32, 256)})


def din() -> tuple[Module, Feed]:
    """Recommendation: a Deep Interest Network ranking 256 candidates for one user."""
    import torch
    from torch import nn

    items, categories, history, candidates = 100_000, 1000, 100, 256
    fields, field_size = 8, 500

    class Dice(nn.Module):
        def __init__(self, width: int) -> None:
            super().__init__()
            self.norm = nn.BatchNorm1d(width)
            self.alpha = nn.Parameter(0.3 * torch.rand(width))

        def forward(self, x: Tensor) -> Tensor:
            gate = self.norm(x).sigmoid()
            return gate * x + (1 - gate) * self.alpha * x

    class Din(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.item, self.category = nn.Embedding(items, 48), nn.Embedding(categories, 16)
            self.profile = nn.Embedding(fields * field_size, 16)
            self.register_buffer("item_category", torch.randint(categories, (items,)))
            self.register_buffer("offsets", torch.arange(fields) * field_size)
            self.attention = nn.Sequential(
                nn.Linear(256, 80), nn.PReLU(), nn.Linear(80, 40), nn.PReLU(), nn.Linear(40, 1)
            )
            self.tower = nn.Sequential(
                *(nn.Linear(192 + 16 * fields + 13, 512), Dice(512)),
                *(nn.Linear(512, 200), Dice(200), nn.Linear(200, 80), Dice(80), nn.Linear(80, 1)),
            )
            for layer in self.modules():
                if isinstance(layer, nn.Linear):
                    nn.init.kaiming_normal_(layer.weight)

        def embed(self, ids: Tensor) -> Tensor:
            return torch.cat([self.item(ids), self.category(self.item_category[ids])], -1)

        def forward(self, clicks: Tensor, offers: Tensor, user: Tensor, counts: Tensor) -> Tensor:
            past, target = self.embed(clicks), self.embed(offers)
            query, key = torch.broadcast_tensors(target[:, :, None], past[:, None])
            scores = self.attention(torch.cat([query, key, query - key, query * key], -1))
            scores = scores.squeeze(-1).masked_fill((clicks == 0)[:, None], -1e9)
            interest = scores.softmax(-1) @ past
            context = torch.cat([self.profile(user + self.offsets).flatten(1), counts.log1p()], 1)
            context = context[:, None].expand(-1, candidates, -1)
            x = torch.cat([target, interest, target * interest, context], -1)
            return self.tower(x.flatten(0, 1)).view(1, candidates).sigmoid()

    torch.manual_seed(5)
    rng = np.random.default_rng(5)
    feed: Feed = {
        "clicks": rng.integers(1, items, (1, history), dtype=np.int64),
        "offers": rng.integers(1, items, (1, candidates), dtype=np.int64),
        "user": rng.integers(0, field_size, (1, fields), dtype=np.int64),
        "counts": rng.poisson(3.0, (1, 13)).astype(np.float32),
    }
    feed["clicks"][:, 83:] = 0  # Padding.
    return _finish(Din(), feed)


ARCHITECTURES: dict[str, Callable[[], tuple[Module, Feed]]] = {
    "yolov8": yolov8,
    "segformer": segformer,
    "conformer": conformer,
    "crnn": crnn,
    "din": din,
}
DYNAMO = frozenset({"segformer", "din"})


def export(name: str, path: str | Path) -> Feed:
    """Write the named architecture to one ONNX file with static shapes and return its feed."""
    import torch

    module, feed = ARCHITECTURES[name]()
    torch.onnx.export(
        module,
        tuple(torch.from_numpy(value) for value in feed.values()),
        str(path),
        input_names=list(feed),
        output_names=["output"],
        opset_version=18 if name in DYNAMO else 17,
        dynamo=name in DYNAMO,
        external_data=False,
    )
    return feed
