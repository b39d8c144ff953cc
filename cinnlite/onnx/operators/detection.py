"""Boxes: choosing among them, and pooling within them. Their loops are traced as a user's are."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinnlite.onnx import following
from cinnlite.onnx.registry import Trait, operator
from cinnlite.onnx.values import bounded, followed, is_known, lifted, number, own_array


def _for_loops(*arrays: Any) -> list[Any]:
    return [own_array(x) if is_known(x) else x for x in arrays]


@operator("NonMaxSuppression", Trait.LOOPS)
def suppress(
    boxes: Any,
    scores: Any,
    most: Any = None,
    overlap: Any = None,
    least: Any = None,
    *,
    center_point_box: int,
) -> Any:
    a, b = boxes[..., :2], boxes[..., 2:]
    low, high = (a - b / 2, a + b / 2) if center_point_box else (np.minimum(a, b), np.maximum(a, b))
    if boxes.shape[::2] != (scores.shape[0], 4) or boxes.shape[1] != scores.shape[2]:
        raise ValueError(f"boxes of shape {boxes.shape} do not fit scores of shape {scores.shape}")
    overlap, least = (
        np.float32(default) if x is None else np.reshape(x, ())[()]
        for x, default in ((overlap, 0), (least, -np.inf))
    )
    count = min(max(0 if most is None else number(most), 0), 2**30)
    order = np.argsort(-scores, -1, kind="stable")
    room = np.zeros_like(np.broadcast_to(order.reshape(-1, 1), bounded([order.size, 3], order)))
    arrays = _for_loops(low, high, scores, order, room)
    return arrays[-1][: followed(following.suppressed)(*arrays, count, overlap, least)]


@operator("RoiAlign", Trait.WIDE | Trait.LOOPS)
def align(
    x: Any,
    boxes: Any,
    images: Any,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Any:
    if all(type(y.shape[0]) is int for y in (boxes, images)) and len(boxes) != len(images):
        raise ValueError(f"it has {len(boxes)} boxes, and {len(images)} indices of their images")
    is_centred = coordinate_transformation_mode == "half_pixel"
    corners = boxes[:, [1, 0, 3, 2]] * spatial_scale - 0.5 * is_centred
    sides = corners[:, 2:] - corners[:, :2]
    bins = (sides if is_centred else np.maximum(sides, 1)) / np.array(
        [output_height, output_width], x.dtype
    )
    counts = np.full_like(bins, sampling_ratio) if sampling_ratio > 0 else np.ceil(bins)
    shape = bounded([boxes.shape[0], output_height, output_width, x.shape[1]], x, boxes)
    room = own_array(np.broadcast_to(lifted(np.zeros((), x.dtype), *shape), shape))
    pixels, images = np.moveaxis(x, 1, -1).copy(), np.where(images < 0, 2**48, images)
    arrays = _for_loops(pixels, images, corners, bins, counts.astype(np.int64), room)
    followed(following.aligned)(*arrays, {"avg": False, "max": True}[mode])
    return np.moveaxis(arrays[-1], -1, 1)
