"""A column as the groups see it: a state for each person and, if it has numbers, a coordinate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import TEXT_TYPES
from ppdm_dask.columns.kinds import Kind
from ppdm_dask.columns.values import OTHER
from ppdm_dask.engine.threads import in_threads
from ppdm_dask.privacy.hidden import Hidden
from ppdm_dask.privacy.wall import Cells, Wall
from ppdm_dask.summary import Array
from ppdm_dask.synthesis.denoising import EXPECTED, UNEXPECTED
from ppdm_dask.synthesis.histogram import Histogram, is_among
from ppdm_dask.synthesis.margins import Categories
from ppdm_dask.synthesis.model import Curve
from ppdm_dask.synthesis.outlines import Numbers

MOST_STATES = 48  # Rarer values share the last, and so go with no other column.
RANKS = (np.arange(1_000) + 0.5) / 1_000
APART = 2  # A spike that lies this many of the others' ranges away is a state of its own.
STRAIGHT = 6  # Mean deviations from the median, within which a curve is nearly a line.
FARTHEST = 15  # Deviations. One wild value then pulls no further than a distant segment's.
MOMENTS = 0.035  # Of the budget, at most.
MEAN_GAP = math.sqrt(2 / math.pi)  # Of a bell from its mean, in deviations.


@dataclass(frozen=True)
class Axis:
    """A column's numbers, bent by a curve and standardised."""

    numbers: Hidden  # NaN for the people in another state.
    people: float  # Who aren't.
    outline: Histogram
    step: float
    curve: Curve
    mean: float
    deviation: float
    earlier: Array  # Numbers of the key's first batch, but for those at spikes.

    def coordinates(self) -> Hidden:
        bent: Hidden = self.curve.bend(self.numbers)
        return ((bent - self.mean) / self.deviation).clip(-FARTHEST, FARTHEST)

    def values(self, coordinates: Array) -> Array:
        return self.curve.unbend(coordinates * self.deviation + self.mean)

    def spread(self) -> float:
        """About the deviation of the numbers themselves."""
        return float(np.ptp(self.values(np.array([-1, 1]))) / 2)


@dataclass(frozen=True)
class Variable:
    """`values` and `rarer` are as in the model's `Column`."""

    kind: Kind
    type: pa.DataType  # In the release.
    states: Cells
    totals: Array  # The people in each state,
    sigma: float  # and the noise in that.
    values: pa.Array
    rarer: Array
    axis: Axis | None = None

    @property
    def name(self) -> str:
        return self.kind.name

    @property
    def weight(self) -> float:
        return self.kind.weight

    @property
    def varies(self) -> bool:
        return bool(self.axis or len(self.totals) > 1)

    @property
    def is_smooth(self) -> bool:
        return bool(self.axis and not self.axis.outline.is_spiky)


def of_categories(wall: Wall, kind: Kind, type: pa.DataType, found: Categories) -> Variable:
    count, held = len(found.values), found.values.type
    needed = np.r_[np.ones(count), EXPECTED, UNEXPECTED] * found.sigma
    order = np.argsort(-found.counts, kind="stable")
    shown = order[(found.counts > needed)[order]]
    shown = shown if len(shown) else order[:1]
    counts = np.maximum(found.counts[shown], 1)
    other = OTHER if held in (*TEXT_TYPES, pa.binary(), pa.large_binary()) else None
    values = pa.concat_arrays([found.values, pa.array([other, None], held)]).take(shown)
    states = np.full(count + 2, -1)
    states[shown] = np.arange(len(shown)).clip(max=MOST_STATES - 1)
    totals = np.bincount(states[shown], counts)
    rarer = counts[MOST_STATES - 1 :] if len(shown) > MOST_STATES else np.empty(0)
    cells = Cells(wall.places(kind.name, found.values).look_up(states), len(totals))
    return Variable(kind, type, cells, totals, found.sigma, values, rarer)


def of_numbers(
    wall: Wall, kind: Kind, type: pa.DataType, column: Numbers, found: Histogram
) -> Variable:
    """Null, far codes and a flag's two values are states. The last state is any other number."""
    is_apart, numbers, axis = _is_apart(found, column.step), column.values, None
    values, totals = found.spikes[is_apart], found.heights[is_apart]
    is_listed, is_null = is_among(numbers, values), np.isnan(numbers)
    states = (numbers.bin(values) - 1).where(is_listed, -1)
    if found.nulls or not found.people:
        states = states.where(~is_null, len(values))
        values, totals = np.r_[values, np.nan], np.r_[totals, max(found.nulls, 1)]
    if (rest := found.only(spikes=~is_apart)).people:
        curve, people = _curve(rest), max(wall.people - totals.sum(), rest.people)
        bent = curve.bend(rest.quantiles(RANKS))
        numbers = numbers.where(~is_listed, np.nan)
        earlier = column.earlier[~np.isin(column.earlier, found.spikes)]
        mean, deviation = bent.mean(), bent.std() or 1.0
        axis = Axis(numbers, people, rest, column.step, curve, mean, deviation, earlier)
        states = states.where(is_listed | is_null, len(values))
        totals = np.r_[totals, rest.people]
    listed = pa.array(values, from_pandas=True)
    cells = Cells(states, len(totals))
    return Variable(kind, type, cells, totals, found.sigma, listed, np.empty(0), axis)


def _is_apart(found: Histogram, step: float) -> Array:
    count = len(found.spikes)
    if not found.spread and count <= 2:
        return np.ones(count, bool)
    is_apart = np.zeros(count, bool)
    # Codes come in families, such as -997 and -998, so the outermost few are tried together.
    for size in range(1, min(count, 4) + 1):
        for ends in (np.arange(count) < size, np.arange(count) >= count - size):
            others = found.only(spikes=~(ends | is_apart))
            if others.spread or len(others.spikes) > 2:
                low, high = others.quantiles([0.01, 0.99])
                gaps = np.maximum(found.spikes[ends] - high, low - found.spikes[ends])
                widest = max(high - low, np.ptp(found.spikes[ends]), 2 * step)
                is_apart |= ends & (gaps.min() > APART * widest)
    return is_apart


def _curve(found: Histogram) -> Curve:
    """Nearly a logarithm for skewed amounts, and otherwise nearly a line."""
    values = found.quantiles(RANKS)
    amounts = values[values != 0] if values.any() else values
    tenth, third, half, most = np.quantile(amounts, [0.1, 0.3, 0.5, 0.9])
    if tenth > 0 and most - half > 2 * (half - tenth) and most > 3 * tenth:
        return Curve(0.0, float(third))
    median = float(np.median(values))
    spread = np.abs(values - median).mean() or np.ptp(found.span()) or 1
    return Curve(median, STRAIGHT * float(spread))


def standardised(wall: Wall, variables: Sequence[Variable]) -> list[Variable]:
    """With better means and deviations than an outline's, from clipped sums."""
    axes = {each.name: each.axis for each in variables if each.axis}
    if not axes:
        return list(variables)
    people = np.array([axis.people for axis in axes.values()])
    share = min((60 * wall.noise(1, len(axes)) / wall.people) ** 2 + 1e-3, MOMENTS)
    radius = 1.1 * math.sqrt(people.sum() / wall.people) + 1

    def mean(name: str, rows: Hidden, size: float) -> Array:
        """Of values that are about this size, shrunk toward the 0 that the outline expects."""
        [sums], sigma = wall.sums(name, rows.filled() / (size * radius), share / 2)
        means, noise = sums * size * radius / people, sigma * size * radius / people
        return np.asarray(means / (1 + (noise / (size / 3)) ** 2))

    scores = Hidden.side_by_side(in_threads(Axis.coordinates, axes.values())).clip(-3, 3)
    means = mean("means", scores, 1)
    gaps = 0.7 + mean("deviations", abs(scores - means.astype(np.float32)) - 0.7, 0.6)
    for (name, axis), shift, gap in zip(axes.items(), means, gaps.clip(0.25, 2), strict=True):
        factor = 1 if axis.outline.is_spiky else gap / MEAN_GAP
        moved = axis.mean + shift * axis.deviation
        axes[name] = replace(axis, mean=moved, deviation=axis.deviation * factor)
    return [replace(each, axis=axes.get(each.name)) for each in variables]
