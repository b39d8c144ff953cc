"""Comparing a gradient with central differences of the plain function."""

import copy

import numpy as np

import cinnlite as cl


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def weighed(y):
    """A scalar in which each element counts in its own way."""
    return np.sum(np.sin(y * np.linspace(0.5, 1.5, y.size).reshape(y.shape)))


def differences(function, arguments, number, step=1e-4):
    """Of the fourth order, by each element of one argument."""
    x = np.array(arguments[number])

    def at(index, shift):
        own = list(copy.deepcopy(arguments))
        own[number] = x.copy()
        own[number][index] += shift
        own[number] = own[number] if type(arguments[number]) is np.ndarray else own[number].item()
        with np.errstate(all="ignore"):
            return function(*own)

    def slope(index, h):
        return (8 * (at(index, h) - at(index, -h)) - at(index, 2 * h) + at(index, -2 * h)) / 12

    slopes = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        for direction in [1, 1j][: 1 + (x.dtype.kind == "c")]:
            slopes[index] += direction * slope(index, step * direction) / step
    return slopes


def check(function, *arguments, **options):
    """By each argument that is of floats. None of the arguments may change."""
    numbers = [n for n, x in enumerate(arguments) if np.asarray(x).dtype.char in "dD"]
    jitted, given = cl.value_and_grad(function, numbers, **options), copy.deepcopy(arguments)
    value, slopes = jitted(*given)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(value, function(*copy.deepcopy(arguments)), 1e-10, 1e-12)
    for number, got in zip(numbers, slopes, strict=True):
        expected = differences(function, arguments, number, 1e-5)
        assert type(got) is type(arguments[number]) and np.isfinite(expected).all()
        scale = np.abs(expected).max(initial=1)
        np.testing.assert_allclose(got, expected, 1e-7, 1e-7 * scale, strict=True)
        np.testing.assert_array_equal(given[number], arguments[number])
    return jitted
