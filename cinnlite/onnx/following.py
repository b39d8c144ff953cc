"""Loops and branches that the trace follows as it does a user's, so they may be on data."""

from typing import Any

import numpy as np

IS_FOLLOWED = True


def either(test: Any, first: Any, second: Any) -> Any:
    if test:
        return first()
    return second()


def scanned(step: Any, trips: Any, states: Any, rooms: Any) -> Any:
    """`step(t, states)` gives the next states, and a row for each of `rooms`."""
    for t in range(trips):
        states, rows = step(t, states)
        for room, row in zip(rooms, rows, strict=True):
            room[t] = row
    return states


def repeated(step: Any, trips: Any, states: Any, rooms: Any) -> Any:
    """The same while the first state is true. It also gives how many trips it has made."""
    t = 0
    while t < trips and states[0]:
        states, rows = step(t, states)
        for room, row in zip(rooms, rows, strict=True):
            room[t] = row
        t += 1
    return states, t


def suppressed(
    low: Any, high: Any, scores: Any, order: Any, room: Any, most: int, overlap: Any, least: Any
) -> Any:
    """Fill `room` with the best boxes that overlap no better one of their class, and count them."""
    areas, count = (high - low).prod(-1), 0
    for image in range(scores.shape[0]):
        for kind in range(scores.shape[1]):
            first = count
            for rank in range(scores.shape[2]):
                box = order[image, kind, rank]
                if count - first >= most or not scores[image, kind, box] > least:
                    break
                is_free = True
                for n in range(first, count):
                    other = room[n, 2]
                    start = np.maximum(low[image, box], low[image, other])
                    end = np.minimum(high[image, box], high[image, other])
                    shared = np.maximum(end - start, 0).prod()
                    if shared / (areas[image, box] + areas[image, other] - shared) > overlap:
                        is_free = False
                        break
                if is_free:
                    room[count, 0], room[count, 1], room[count, 2] = image, kind, box
                    count += 1
    return count


def aligned(
    pixels: Any, images: Any, corners: Any, bins: Any, counts: Any, room: Any, is_max: bool
) -> None:
    """Fill `room` with the mean or the greatest of `counts` samples in each bin of each box."""
    for box in range(room.shape[0]):
        down, across = counts[box, 0], counts[box, 1]
        for i in range(room.shape[1]):
            for j in range(room.shape[2]):
                for n in range(down * across):
                    y = corners[box, 0] + (i + (n // across + 0.5) / down) * bins[box, 0]
                    x = corners[box, 1] + (j + (n % across + 0.5) / across) * bins[box, 1]
                    a, b, c, d = (
                        pixels[images[box], row, column] * (p * q)
                        for row, p in _neighbours(y, pixels.shape[1])
                        for column, q in _neighbours(x, pixels.shape[2])
                    )
                    if is_max:
                        top = np.maximum(np.maximum(a, b), np.maximum(c, d))
                        room[box, i, j] = np.where(n > 0, np.maximum(room[box, i, j], top), top)
                    else:
                        room[box, i, j] += (a + b + c + d) / (down * across)


def _neighbours(at: Any, length: Any) -> Any:
    """The pixels on either side, with their weights. Those are 0 beyond a pixel outside."""
    counts, inside = (at >= -1) & (at <= length), np.fmin(np.fmax(at, 0), length - 1)
    first = np.floor(inside).astype(np.int64)
    part = inside - first
    return (first, (1 - part) * counts), (np.minimum(first + 1, length - 1), part * counts)
