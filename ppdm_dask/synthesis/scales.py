"""The numbers that a column's levels stand for.

The groups' own margin is the first guess, and a histogram at its quantiles corrects it as far as
the noise allows. Mapping levels by rank then brings back spikes, bounds and whole numbers, and
leaves the clusters in place.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppdm_dask.engine.threads import in_threads
from ppdm_dask.privacy.wall import Wall
from ppdm_dask.summary import Array
from ppdm_dask.synthesis.denoising import BESIDE, EXPECTED, UNEXPECTED, corrected
from ppdm_dask.synthesis.histogram import Bins, Histogram
from ppdm_dask.synthesis.model import LEVELS, Scale
from ppdm_dask.synthesis.variables import Axis

PER_BIN, MOST_BINS = 5, 40  # People in a bin, in deviations of noise; and bins.
END_BINS = 2 ** np.arange(12)  # The people beyond each of the outermost edges, likewise.
MOST_TRIMMED = 0.035  # The part of a smooth column, at each end, that may be cut off as unseen.
BLIND = 0.022  # Of the people. With more noise than this in a bin, the outline gives the range.
VALLEY = 0.2  # Of the lower of the peaks on its two sides.
CROSSING = 0.03  # The part of the people that must be on the wrong side of a valley to cross it.
DIGITS = 3  # That the model knows of a number, past the column's spread.


@dataclass(frozen=True)
class Margin:
    """The corners of a column's distribution function."""

    axis: Axis
    values: Array
    below: Array

    def scale(self, levels: Array) -> Scale:
        """That gives rows at these levels this margin."""
        counts = np.bincount(levels, minlength=LEVELS) + 1e-6
        knots = np.interp(self.below, np.r_[0, counts.cumsum()] / counts.sum(), range(LEVELS + 1))
        knots = knots.clip(levels.min(), levels.max() + 1).astype(np.float32)
        step, spread = self.axis.step, self.axis.outline.only(spikes=False)
        if not step:
            width = np.ptp(spread.quantiles([0.1, 0.9])) if spread.people else 1
            step = 10.0 ** (math.floor(math.log10(width or 1)) - DIGITS)
        return Scale(knots, self.values, self.axis.curve, float(step))


def find_margins(
    wall: Wall, axes: Sequence[Axis], pools: Sequence[Array], share: float
) -> list[Margin]:
    """`pools` has the coordinates that the groups give, along each axis."""
    sigma = wall.noise(share, len(axes))
    guesses = [_Guess.of(axis, pool, sigma) for axis, pool in zip(axes, pools, strict=True)]
    asked = in_threads(lambda guess: guess.bins.cells(guess.axis.numbers), guesses)
    answers, _ = wall.counts("histograms", asked, share)
    is_blind = sigma > BLIND * wall.people
    return [
        guess.margin(guess.bins.filled(answer, sigma), is_blind)
        for guess, answer in zip(guesses, answers, strict=True)
    ]


@dataclass(frozen=True)
class _Guess:
    axis: Axis
    pool: Array  # Values, in order.
    spread: Array  # The same, without those that stand for a spike.
    valleys: Array
    bins: Bins

    @classmethod
    def of(cls, axis: Axis, coordinates: Array, sigma: float) -> _Guess:
        outline = axis.outline
        spread = pool = np.sort(axis.values(coordinates))
        for spike, part in zip(outline.spikes, outline.heights / outline.people, strict=True):
            count = min(int(part * len(pool)), len(spread) - 1)
            start = np.clip(spread.searchsorted(spike) - count // 2, 0, len(spread) - count)
            spread = np.delete(spread, slice(start, start + count))
        valleys = axis.values(np.empty(0) if outline.is_spiky else _valleys(coordinates))
        edges = _between_values(np.r_[_edges(axis, spread, sigma), valleys], axis.step)
        edges = edges if len(edges) > 1 else np.r_[edges, edges + (axis.step or 1)]
        valleys = _between_values(valleys, axis.step)
        return cls(axis, pool, spread, valleys, Bins(edges, outline.spikes))

    def margin(self, found: Histogram, is_blind: bool) -> Margin:
        axis, outline, edges = self.axis, self.axis.outline, found.edges
        trust = outline.sigma**2 / (outline.sigma**2 + found.sigma**2)
        heights = np.maximum(trust * found.heights + (1 - trust) * outline.heights, 1)
        possible = self._is_possible(found)
        guess = np.histogram(self.spread, edges)[0] * possible
        guess = guess * max(axis.people - heights.sum(), outline.spread / 2) / max(guess.sum(), 1)
        guess = _blended(guess, np.histogram(axis.earlier, edges)[0] * possible, found.counts)
        # The groups may have missed a thin tail that the outline shows.
        low, high = np.quantile(self.spread, [0.005, 0.995])
        shown, is_far = outline.within(edges) * possible, (edges[1:] <= low) | (edges[:-1] >= high)
        guess = np.where(is_far, np.maximum(guess, shown), guess)
        counts = np.zeros(len(guess))
        if possible.any():
            counts[possible] = corrected(guess[possible], found.counts[possible], found.sigma)
        found = replace(found, counts=found.counts * possible, heights=heights)
        is_thin_tail = (
            is_far & (found.counts > np.maximum(found.sigma, shown / 2)) & (shown > found.sigma)
        )
        counts = self._trimmed(counts, found, shown > 0, is_thin_tail | is_blind)
        found = self._fenced(replace(found, counts=counts))
        values, below = (found if found.people else outline).steps()
        values[0] = _end(values, below, self.spread[0])
        values[-1] = -_end(-values[::-1], 1 - below[::-1], -self.spread[-1])
        return Margin(axis, values, below)

    def _is_possible(self, found: Histogram) -> Array:
        """Whether a bin may have people. One unlike all that the outline shows must stand out."""
        axis, edges = self.axis, found.edges
        is_like = (edges[1:] > 0) | (axis.outline.span()[0] < 0)
        possible = (is_like & bool(axis.outline.spread)) | (found.counts > UNEXPECTED * found.sigma)
        if axis.step:
            possible &= np.rint(np.diff(edges) / axis.step) > np.histogram(found.spikes, edges)[0]
        return np.asarray(possible)

    def _trimmed(self, counts: Array, found: Histogram, shown: Array, believed: Array) -> Array:
        """With each end's people folded into the outermost bin that the noisy counts show."""
        axis, counts, sigma = self.axis, counts.copy(), found.sigma
        is_wide = np.diff(found.edges) > 1.5 * axis.step
        is_listed = axis.step < 1 and axis.outline.is_spiky and len(found.spikes) > 2
        is_smooth = shown & is_wide & (not is_listed)
        # There are people at each spike, and on both sides of an edge between two sure bins.
        outline = axis.outline
        sure = np.flatnonzero(outline.counts > EXPECTED * outline.sigma)
        known = np.r_[found.spikes, outline.edges[sure[1:]], outline.edges[sure[:-1] + 1]]
        first, last = known.min(initial=np.inf), known.max(initial=-np.inf)
        for way, is_within in ((1, found.edges[:-1] >= first), (-1, found.edges[1:] <= last)):
            own, noisy = counts[::way], found.counts[::way]
            is_shown, smooth = shown[::way], is_smooth[::way]
            scores = (noisy * is_shown).cumsum() / np.sqrt(np.maximum(is_shown.cumsum(), 1)) / sigma
            inside = is_within[::way] | (noisy > EXPECTED * sigma)
            inside |= is_shown & (scores > np.where(smooth, BESIDE, EXPECTED))
            inside |= smooth & (believed[::way] | (own.cumsum() > MOST_TRIMMED * axis.people))
            end = int(inside.argmax()) if inside.any() else len(own) * bool(len(found.spikes))
            beyond = np.clip(noisy[:end].sum() + sigma, 0, own[:end].sum())
            own[end : end + 1] += beyond * is_shown[end : end + 1]
            own[:end] = 0
        return counts

    def _fenced(self, found: Histogram) -> Histogram:
        """With the groups' own number of people between each two valleys, if that is near enough.

        Otherwise noise would send some rows across a gap in one column alone, as outliers.
        """
        size = len(self.valleys) + 1
        of_bins = self.valleys.searchsorted(found.edges[:-1], side="right")
        of_spikes = self.valleys.searchsorted(found.spikes)
        counted = np.bincount(np.r_[of_bins, of_spikes], np.r_[found.counts, found.heights], size)
        pooled = np.bincount(self.valleys.searchsorted(self.pool), minlength=size)
        own = pooled * found.people / len(self.pool)
        doubt = UNEXPECTED * found.sigma * np.sqrt(np.bincount(of_bins, minlength=size))
        if np.any(np.abs(counted - own) > np.maximum(doubt, CROSSING * found.people)):
            return found
        gains = own / np.maximum(counted, 1e-9)
        counts, heights = found.counts * gains[of_bins], found.heights * gains[of_spikes]
        return replace(found, counts=counts, heights=heights)


def _blended(guess: Array, earlier: Array, counts: Array) -> Array:
    """The guess, moved toward the first batch's counts as far as this batch's bear that out."""
    if not earlier.any():
        return guess
    gap = earlier * guess.sum() / earlier.sum() - guess
    return np.asarray(guess + gap * np.clip(gap @ (counts - guess) / max(gap @ gap, 1), 0, 1))


def _end(values: Array, below: Array, lowest: float) -> float:
    """Where the first bin starts. It may be half empty, so it reaches only as far as the groups'
    `lowest` value. If they overshot it, it is made as dense as the next bin.
    """
    if values[0] <= lowest or values[0] == values[1] or len(values) < 3:
        return float(np.clip(lowest, values[0], values[:2].mean()))
    (width, next_width), (people, next_people) = np.diff(values[:3]), np.diff(below[:3])
    dense = next_width * people / max(next_people, 1e-9)
    return float(values[1] - np.clip(dense, width / 4, width / 2))


def _edges(axis: Axis, spread: Array, sigma: float) -> Array:
    """Quantiles, finest at the ends, and beyond them the edges of the outline's bins."""
    outline = axis.outline
    count = int(np.clip(outline.spread / (PER_BIN * sigma), 2, MOST_BINS))
    ends = END_BINS * min(sigma / max(outline.spread, 1), MOST_TRIMMED / 2)
    ends = ends[ends < 0.6 / count]
    edges = np.sort(np.quantile(spread, np.r_[np.linspace(0, 1, count + 1), ends, 1 - ends]))
    full = np.flatnonzero(outline.counts > 0)
    far = outline.edges[np.r_[full, full + 1]]
    low, high = np.quantile(spread, [0.02, 0.98])
    edges = np.r_[edges, far[(far < low) | (far > high)]]
    if outline.is_spiky or len(outline.spikes) > 2:  # Others may lie between, or just past.
        spikes = outline.spikes
        past = np.ptp(spikes) * np.array([0.1, 0.5])
        edges = np.r_[edges, spikes, spikes[0] - past, spikes[-1] + past]
    if axis.step == 1:
        edges = np.r_[edges, outline.spikes, outline.spikes + 1]
    if edges.min() < 0 <= outline.span()[0]:
        edges = np.r_[edges, 0]
    if axis.step:  # Each possible value gets a bin, if there are few.
        low, high = np.rint(np.quantile(spread, [0.002, 0.998]) / axis.step)
        if high - low < 1.5 * count + 2:
            edges = np.r_[edges, np.arange(low, high + 2) * axis.step]
    return edges


def _between_values(edges: Array, step: float) -> Array:
    return np.unique((np.ceil(edges / step - 1e-6) - 0.5) * step if step else edges)


def _valleys(coordinates: Array) -> Array:
    counts, edges = np.histogram(coordinates, 100)
    heights = np.convolve(counts, np.ones(3), "same")
    rims = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    is_low = (heights < VALLEY * rims) & (rims > len(coordinates) / 100)
    runs = np.flatnonzero(np.diff(is_low, prepend=False, append=False)).reshape(-1, 2)
    return np.asarray(edges[runs].mean(axis=1))
