"""Plain serial versions of what the product computes."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import rankdata


def distortion_by_definition(x, y):
    cells = np.abs(rankdata(x, "ordinal", axis=0) - rankdata(y, "ordinal", axis=0))
    means = np.abs(rankdata(x.mean(axis=0), "ordinal") - rankdata(y.mean(axis=0), "ordinal"))
    return {
        "S": ((x - y).var(axis=0) / x.var(axis=0)).mean(),
        "VD": np.linalg.norm(x - y) / np.linalg.norm(x),
        "RP": cells.mean(),
        "RK": (cells == 0).mean(),
        "CP": means.mean(),
        "CK": (means == 0).mean(),
    }


def linkage_scores(guesses, released, targets, kept=None):
    distances = cdist(guesses, released)
    if kept is not None:
        distances[kept[targets, None] != kept] = np.inf
    nearest = distances <= distances.min(axis=1, keepdims=True) + 1e-9
    return nearest[np.arange(len(targets)), targets] / nearest.sum(axis=1)


def least_squares_attack(x, y, known=100, targets=500):
    """The share of people found by an attacker who fits a linear map to a few known rows."""
    order = np.random.default_rng(0).permutation(len(x))
    padded = np.column_stack([x, np.ones(len(x))])
    matrix = np.linalg.lstsq(padded[order[:known]], y[order[:known]])[0]
    return linkage_scores(padded[order[-targets:]] @ matrix, y, order[-targets:]).mean()
