"""Fuzzy membership functions (Jafar Tafreshi and Yaghmaee, 2016)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from ppdm_dask.errors import InputError
from ppdm_dask.methods.step import Columns, ColumnWise, Inputs
from ppdm_dask.settings import Lowercase, Positive, Real
from ppdm_dask.summary import Array, Moments


def gaussian(x: Array, c: Array, sigma: Array) -> Array:
    return np.asarray(np.exp(-(((x - c) / sigma) ** 2) / 2))


@np.errstate(over="ignore")  # Infinity gives the right limit, 0.
def sigmoid(x: Array, a: Array, c: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-a * (x - c))))


def s(x: Array, a: Array, b: Array) -> Array:
    # Both parabolas at once, about the midpoint.
    t = np.clip((x - (a + b) / 2) * (2 / (b - a)), -1, 1)
    return 0.5 + t * (1 - 0.5 * np.abs(t))


def z(x: Array, a: Array, b: Array) -> Array:
    return 1 - s(x, a, b)


def pi(x: Array, a: Array, b: Array, c: Array, d: Array) -> Array:
    return s(x, a, b) * z(x, c, d)


# Each shape, with its parameters for a column of mean 0 and standard deviation 1.
SHAPES: dict[str, tuple[Callable[..., Array], dict[str, float]]] = {
    "gaussian": (gaussian, {"c": 0, "sigma": 1}),
    "sigmoid": (sigmoid, {"a": 1, "c": 0}),
    "s": (s, {"a": -3, "b": 3}),
    "z": (z, {"a": -3, "b": 3}),
    "pi": (pi, {"a": -3, "b": 0, "c": 0, "d": 3}),
}


@dataclass(eq=False)
class Fuzzy(ColumnWise):
    """Each column goes through a membership function, into [0, 1].

    The function is centred on the column's mean and stretched over `width` standard deviations,
    unless `parameters` gives it outright for that column, in the column's own units.
    """

    shape: Annotated[Literal["gaussian", "pi", "sigmoid", "s", "z"], Lowercase] = "sigmoid"
    width: Positive = 1.0
    columns: Columns | None = None
    parameters: dict[str | int, dict[str, Real]] | None = None

    needs = Moments
    categories = "ordinal"  # As in the paper.

    def check(self) -> None:
        names = SHAPES[self.shape][1]
        for column, given in (self.parameters or {}).items():
            if given.keys() != names.keys():
                raise InputError(f"fuzzy: give {column!r} the parameters {', '.join(names)}.")
            if rule := _broken_rule(self.shape, given):
                raise InputError(f"fuzzy: the parameters of {column!r} need {rule}.")

    def learn(self, summary: Moments, inputs: Inputs, rng: np.random.Generator) -> None:
        self.selected_ = inputs.select(self.columns)
        standard = SHAPES[self.shape][1]
        shift = summary.mean.copy()
        scale = self.width * np.where(summary.deviation, summary.deviation, 1)
        values = np.tile(np.array(list(standard.values()), float)[:, None], len(shift))
        for column, given in (self.parameters or {}).items():
            at = inputs.select([column])
            if not np.isin(at, self.selected_).all():
                raise InputError(f"fuzzy: {column!r} has parameters, but is not in `columns`.")
            shift[at], scale[at] = -inputs.shift[at] / inputs.scale[at], 1 / inputs.scale[at]
            values[:, at] = [[given[name]] for name in standard]
        self.shift_, self.scale_ = shift[self.selected_], scale[self.selected_]
        self.values_ = values[:, self.selected_]

    def distort(self, block: Array, rng: np.random.Generator | None) -> Array:
        return SHAPES[self.shape][0]((block - self.shift_) / self.scale_, *self.values_)


def _broken_rule(shape: str, given: dict[str, float]) -> str | None:
    match shape:
        case "gaussian" if given["sigma"] <= 0:
            return "sigma > 0"
        case "s" | "z" if given["a"] >= given["b"]:
            return "a < b"
        case "pi" if not given["a"] < given["b"] <= given["c"] < given["d"]:
            return "a < b <= c < d"
    return None
