"""Fits an epidemic to daily counts with SciPy: `python examples/fit.py`.

The model is a loop of scalars with a branch, and `cl.value_and_grad` gives `minimize` its gradient.
"""

import numpy as np
from scipy.optimize import minimize

import cinnlite as cl

PEOPLE, DAYS, STEPS = 1e6, 150, 10


def cases(rates):
    """New cases on each day. From day 40 on, people keep apart."""
    spread, recovery, caution = rates
    well, ill, counts = PEOPLE, 20.0, np.zeros(DAYS)
    for step in range(DAYS * STEPS):
        new = spread * ill * well / PEOPLE / STEPS
        if step >= 40 * STEPS:
            new *= 1 - caution
        well, ill = well - new, ill + new - recovery * ill / STEPS
        counts[step // STEPS] += new
    return counts


def misfit(rates, seen):
    return np.mean((np.log1p(cases(rates)) - np.log1p(seen)) ** 2)


if __name__ == "__main__":
    true = np.array([0.3, 0.1, 0.4])
    seen = np.random.default_rng(0).poisson(cases(true))
    objective = cl.value_and_grad(misfit)
    fit = minimize(objective, [0.2, 0.05, 0.1], (seen,), jac=True, bounds=[(0.01, 0.9)] * 3)
    print(f"true    {true}\nfitted  {fit.x.round(2)}, in {fit.nfev} calls")
