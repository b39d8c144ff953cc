"""Functions as Numba's users write them: scalar loops and branches. `time_scalar.py` runs them.

Each `prange` is a plain `range` to Python and to cinnlite.
"""

import math

import numpy as np

prange = range


def edit_distance(s, t):
    row = np.arange(len(t) + 1)
    for i in range(len(s)):
        corner, row[0] = row[0], i + 1
        for j in range(len(t)):
            best = corner if s[i] == t[j] else 1 + min(corner, row[j], row[j + 1])
            corner = row[j + 1]
            row[j + 1] = best
    return row[-1]


def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1, np.int64)
    for i in range(len(weights)):
        for c in range(capacity, weights[i] - 1, -1):
            if best[c - weights[i]] + values[i] > best[c]:
                best[c] = best[c - weights[i]] + values[i]
    return best[capacity]


def time_warping(x, y):
    cost = np.full((len(x) + 1, len(y) + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, len(x) + 1):
        for j in range(1, len(y) + 1):
            step = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
            cost[i, j] = abs(x[i - 1] - y[j - 1]) + step
    return cost[-1, -1]


def longest_increasing(x):
    tails, length = np.empty_like(x), 0
    for value in x:
        low, high = 0, length
        while low < high:
            middle = (low + high) // 2
            if tails[middle] < value:
                low = middle + 1
            else:
                high = middle
        tails[low] = value
        if low == length:
            length += 1
    return length


def breadth_first(starts, neighbours):
    n = len(starts) - 1
    depth, queue = np.full(n, -1), np.empty(n, np.int64)
    depth[0], queue[0], head, tail = 0, 0, 0, 1
    while head < tail:
        u = queue[head]
        head += 1
        for k in range(starts[u], starts[u + 1]):
            v = neighbours[k]
            if depth[v] < 0:
                depth[v] = depth[u] + 1
                queue[tail] = v
                tail += 1
    return depth


def components(n, edges):
    parent = np.arange(n)
    count = n
    for e in range(len(edges)):
        a, b = edges[e, 0], edges[e, 1]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        if a != b:
            parent[a] = b
            count -= 1
    return count


def all_paths(d):
    n = len(d)
    for k in range(n):
        for i in range(n):
            for j in range(n):
                if d[i, k] + d[k, j] < d[i, j]:
                    d[i, j] = d[i, k] + d[k, j]


def sparse_product(starts, columns, entries, x):
    y = np.zeros(len(starts) - 1)
    for i in prange(len(y)):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += entries[k] * x[columns[k]]
        y[i] = total
    return y


def histogram(x, bins):
    counts = np.zeros(bins, np.int64)
    for value in x:
        at = int(value * bins)
        if 0 <= at < bins:
            counts[at] += 1
    return counts


def moving_average(x, weight):
    out = np.empty_like(x)
    level = x[0]
    for i in range(len(x)):
        level += weight * (x[i] - level)
        out[i] = level
    return out


def rolling_deviation(x, window):
    out = np.empty(len(x) - window + 1)
    for i in prange(len(out)):
        mean = 0.0
        for j in range(window):
            mean += x[i + j]
        mean /= window
        spread = 0.0
        for j in range(window):
            spread += (x[i + j] - mean) ** 2
        out[i] = math.sqrt(spread / window)
    return out


def drawdown(prices):
    peak, worst = prices[0], 0.0
    for price in prices:
        if price > peak:
            peak = price
        worst = max(worst, (peak - price) / peak)
    return worst


def escape_times(width, height, limit):
    times = np.zeros((height, width), np.int64)
    for row in prange(height):
        for column in range(width):
            c = complex(3 * column / width - 2, 2 * row / height - 1)
            z, n = 0j, 0
            while n < limit and z.real * z.real + z.imag * z.imag < 4:
                z = z * z + c
                n += 1
            times[row, column] = n
    return times


def kepler(anomaly, eccentricity):
    out = np.empty_like(anomaly)
    for i in prange(len(anomaly)):
        e = anomaly[i]
        for _ in range(50):
            step = (e - eccentricity * math.sin(e) - anomaly[i]) / (1 - eccentricity * math.cos(e))
            e -= step
            if abs(step) < 1e-12:
                break
        out[i] = e
    return out


def collatz(n):
    longest = 0
    for start in range(1, n):
        value, steps = start, 0
        while value != 1:
            value = value // 2 if value % 2 == 0 else 3 * value + 1
            steps += 1
        longest = max(longest, steps)
    return longest


def sieve(n):
    is_prime = np.ones(n, np.bool_)
    is_prime[:2] = False
    for p in range(2, int(n**0.5) + 1):
        if is_prime[p]:
            for multiple in range(p * p, n, p):
                is_prime[multiple] = False
    return is_prime.sum()


def insertion_sort(x):
    for i in range(1, len(x)):
        value, j = x[i], i
        while j > 0 and x[j - 1] > value:
            x[j] = x[j - 1]
            j -= 1
        x[j] = value


def binary_search(table, keys):
    out = np.empty(len(keys), np.int64)
    for i in prange(len(keys)):
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) >> 1
            if table[middle] < keys[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low
    return out


def nearest_centres(points, centres):
    labels = np.empty(len(points), np.int64)
    for i in prange(len(points)):
        best, nearest = np.inf, 0
        for c in range(len(centres)):
            distance = 0.0
            for d in range(points.shape[1]):
                distance += (points[i, d] - centres[c, d]) ** 2
            if distance < best:
                best, nearest = distance, c
        labels[i] = nearest
    return labels


def pair_energy(position):
    energy = 0.0
    for i in prange(len(position)):
        for j in range(len(position)):
            if i != j:
                dx = position[i, 0] - position[j, 0]
                dy = position[i, 1] - position[j, 1]
                dz = position[i, 2] - position[j, 2]
                energy += 1 / math.sqrt(dx * dx + dy * dy + dz * dz)
    return energy


def inside_circle(x, y):
    hits = 0
    for i in prange(len(x)):
        if x[i] * x[i] + y[i] * y[i] < 1:
            hits += 1
    return 4 * hits / len(x)


def spins(grid, noise, beta):
    n = len(grid)
    for sweep in range(len(noise)):
        for i in range(n):
            for j in range(n):
                around = (
                    grid[i - 1, j] + grid[(i + 1) % n, j] + grid[i, j - 1] + grid[i, (j + 1) % n]
                )
                change = 2 * grid[i, j] * around
                if change <= 0 or noise[sweep, i, j] < math.exp(-beta * change):
                    grid[i, j] = -grid[i, j]


def life_step(board):
    new = np.zeros_like(board)
    for i in prange(1, board.shape[0] - 1):
        for j in range(1, board.shape[1] - 1):
            count = 0
            for di in range(-1, 2):
                for dj in range(-1, 2):
                    count += board[i + di, j + dj]
            if count == 3 or (count == 4 and board[i, j] == 1):
                new[i, j] = 1
    return new


def edges(image, threshold):
    out = np.zeros(image.shape, np.uint8)
    for i in prange(1, image.shape[0] - 1):
        for j in range(1, image.shape[1] - 1):
            across = image[i, j + 1] - image[i, j - 1]
            down = image[i + 1, j] - image[i - 1, j]
            if math.sqrt(across * across + down * down) > threshold:
                out[i, j] = 255
    return out


def dither(image):
    for i in range(image.shape[0] - 1):
        for j in range(1, image.shape[1] - 1):
            new = 1.0 if image[i, j] > 0.5 else 0.0
            error = image[i, j] - new
            image[i, j] = new
            image[i, j + 1] += error * 7 / 16
            image[i + 1, j - 1] += error * 3 / 16
            image[i + 1, j] += error * 5 / 16
            image[i + 1, j + 1] += error / 16


def options(spot, strike, years):
    out = np.empty_like(spot)
    for i in prange(len(spot)):
        spread = 0.3 * math.sqrt(years[i])
        d = (math.log(spot[i] / strike[i]) + 0.065 * years[i]) / spread
        high, low = (0.5 + 0.5 * math.erf(d / 2**0.5), 0.5 + 0.5 * math.erf((d - spread) / 2**0.5))
        out[i] = spot[i] * high - strike[i] * math.exp(-0.02 * years[i]) * low
    return out
