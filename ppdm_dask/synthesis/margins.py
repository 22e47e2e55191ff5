"""Each column by itself: a category's common values, and the outline of a column of numbers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.types import is_temporal

from ppdm_dask.columns.kinds import Number
from ppdm_dask.columns.strays import conventional
from ppdm_dask.privacy.hidden import Hidden
from ppdm_dask.privacy.wall import Cells, Wall
from ppdm_dask.summary import Array
from ppdm_dask.synthesis.denoising import BESIDE, EXPECTED, FAR_FETCHED
from ppdm_dask.synthesis.histogram import Histogram, is_among
from ppdm_dask.synthesis.outlines import Numbers, add_tails, outline, zoom

# What each question takes, of one column's share. Zooms and decimals seldom need all of theirs.
VALUES, RARER_VALUES, TOTALS = 0.2, 0.6, 0.3
NUMBERS, OCTAVES, RARER_NUMBERS, TAILS, ZOOMS, DECIMALS = 0.15, 0.26, 0.3, 0.15, 0.15, 0.06
LUMPY = 0.2  # With this many at spikes for each person in a bin, there may be more spikes.
LARGE_SPIKE = 0.15  # Of the people. If the noise would hide even that, no number is named.
STEPS = {False: 10.0 ** -np.arange(5), True: np.array([86_400.0, 3_600, 60, 1])}  # True for times.
STRAY = 0.02  # The part of a column that may have more decimals than the rest.

MOST_NAMED = 1_000


def find_categories(
    wall: Wall, named: Mapping[str, pa.Array], parsed: Collection[str], each: float
) -> dict[str, Categories]:
    """`named` has the values that are public already, and `each` is one column's share.

    The columns that could be `parsed` are given up early if no value of theirs is common.
    """
    named = {name: values.drop_null() for name, values in named.items()}
    is_later = any(map(len, named.values()))
    named = more_values(wall, named, (RARER_VALUES if is_later else VALUES) * each * len(named))
    named = {name: values for name, values in named.items() if len(values) or name not in parsed}
    if not is_later:
        named = more_values(wall, named, RARER_VALUES * each * len(named))
    found = count_values(wall, named, TOTALS * each * len(named))
    for _, counts, sigma in found.values() if is_later else ():
        counts[counts < EXPECTED * sigma] = 0  # Nobody may have an earlier batch's value now.
    return found


def find_outlines(
    wall: Wall,
    kinds: Mapping[str, Number],
    steps: Mapping[str, float],
    named: Mapping[str, Array],
    earlier: pa.Table | None,
    each: float,
) -> dict[str, tuple[Numbers, Histogram]]:
    """`steps` are those that the columns' types fix, and `named` the values that are public.

    `earlier` are some rows of the key's first batch.
    """
    if not kinds:
        return {}
    share, columns = each * len(kinds), {}
    faintest = BESIDE * wall.noise(OCTAVES * share, len(kinds)) / wall.people
    for name, kind in kinds.items():
        with_codes = kind.but(missing=[], usual=None)  # They are released as they are.
        drawn = np.asarray(with_codes.read(earlier[name]) if earlier else [], np.float64)
        codes = np.r_[conventional(kind.is_time), kind.codes()]
        # People who are spread over many faint spikes would all be lost in the noise.
        values, rows = np.unique_counts(drawn)
        common = np.intersect1d(named.get(name, []), values[rows > faintest * len(drawn)])
        columns[name] = Numbers(wall.numbers(with_codes), steps.get(name, 0), common, codes, drawn)
    if FAR_FETCHED * wall.noise(NUMBERS * share, len(kinds)) < LARGE_SPIKE * wall.people:
        columns |= _with_more_named(wall, columns, NUMBERS * share)
    found = dict(zip(kinds, outline(wall, [*columns.values()], OCTAVES * share), strict=True))
    # Whole numbers needn't be named: a histogram can give each of them a bin.
    spiky = {
        n: c for n, c in columns.items() if found[n].heights.sum() > LUMPY * found[n].spread > 0
    }
    spiky = {name: column for name, column in spiky.items() if column.step != 1}
    columns |= _with_more_named(wall, spiky, RARER_NUMBERS * each * len(spiky))
    outlines = add_tails(wall, [*columns.values()], [*found.values()], TAILS * share)
    found = dict(zip(kinds, zoom(wall, [*columns.values()], outlines, ZOOMS * share), strict=True))
    unknown = {name: column for name, column in columns.items() if found[name].spread}
    unknown = {name: column for name, column in unknown.items() if not column.step}
    columns |= _with_steps(wall, unknown, kinds, found, DECIMALS * each * len(unknown))
    return {name: (columns[name], found[name]) for name in kinds}


def find_spikes(wall: Wall, kinds: Sequence[Number], share: float) -> list[tuple[Array, Array]]:
    """For each column: its spikes and values near the ends of its bins, and the people at each."""
    if not kinds:
        return []
    none = np.empty(0)
    columns = [Numbers(wall.numbers(k), 0, none, conventional(k.is_time), none) for k in kinds]
    outlines = add_tails(wall, columns, outline(wall, columns, share / 2), share / 4)
    found = []
    for each in zoom(wall, columns, outlines, share / 4):
        inset = np.diff(each.edges) / 100
        values = np.r_[each.spikes, each.edges[:-1] + inset, each.edges[1:] - inset]
        found.append((values, np.r_[each.heights, each.counts / 2, each.counts / 2]))
    return found


def _with_more_named(wall: Wall, columns: dict[str, Numbers], share: float) -> dict[str, Numbers]:
    more = more_numbers(wall, {n: (c.values, c.named) for n, c in columns.items()}, share)
    return {name: replace(columns[name], named=named) for name, named in more.items()}


def _with_steps(
    wall: Wall,
    columns: dict[str, Numbers],
    kinds: Mapping[str, Number],
    outlines: Mapping[str, Histogram],
    most: float,
) -> dict[str, Numbers]:
    """Those of the columns that are whole, have few decimals, or are whole days or minutes."""
    if not columns:
        return {}
    is_time = {n: kinds[n].is_time or is_temporal(wall.schema.field(n).type) for n in columns}
    steps = {name: STEPS[is_time[name]] for name in columns}
    asked = [_coarsest(column, steps[name], outlines[name]) for name, column in columns.items()]
    enough = (wall.noise(1, len(asked)) / (STRAY * wall.people)) ** 2 + 1e-4
    answers, sigma = wall.counts("decimals", asked, min(enough, most))
    found = {}
    for name, counts in zip(columns, answers, strict=True):
        seen = np.flatnonzero(counts > max(EXPECTED * sigma, STRAY * counts.sum()))
        if len(seen) and seen[-1] < len(steps[name]):
            found[name] = replace(columns[name], step=steps[name][seen[-1]])
    return found


def _coarsest(column: Numbers, steps: Array, found: Histogram) -> Cells:
    """For the people who aren't at a spike, the first step that their value is a multiple of."""
    ratios = (abs(column.values) / step for step in steps)
    cells = Hidden.first_true([(abs(r - np.rint(r)) < 1e-3) & (r > 0.5) for r in ratios])
    is_spread = ~(is_among(column.values, found.spikes) | np.isnan(column.values))
    return Cells(cells.where(is_spread, -1), len(steps) + 1)


class Categories(NamedTuple):
    values: pa.Array
    counts: Array  # Of each value, of all others, and of null.
    sigma: float


def more_values(wall: Wall, named: Mapping[str, pa.Array], share: float) -> dict[str, pa.Array]:
    """Each column's `named` values, and the commonest of its others.

    Only people with another value are counted. Few are so in many columns, so each asking finds
    rarer values than the last.
    """
    if not named:
        return {}
    others = [wall.places(name, values) == len(values) for name, values in named.items()]
    more = {}
    for name, found in zip(named, wall.values("values", list(named), others, share), strict=True):
        commonest = np.argsort(-found.counts, kind="stable")[: MOST_NAMED - len(named[name])]
        more[name] = pa.concat_arrays([named[name], found.values.take(commonest)])
    return more


def more_numbers(
    wall: Wall, named: Mapping[str, tuple[Hidden, Array]], share: float
) -> dict[str, Array]:
    """The same for columns of numbers, each with those that are named."""
    if not named:
        return {}
    others = [~is_among(numbers, values) for numbers, values in named.values()]
    found = wall.values("numbers", [numbers for numbers, _ in named.values()], others, share)
    return {
        name: np.union1d(values, own.values.take(np.argsort(-own.counts)[:MOST_NAMED]))
        for (name, (_, values)), own in zip(named.items(), found, strict=True)
    }


def count_values(wall: Wall, named: Mapping[str, pa.Array], share: float) -> dict[str, Categories]:
    if not named:
        return {}
    asked = [Cells(wall.places(name, values), len(values) + 2) for name, values in named.items()]
    answers, sigma = wall.counts("totals", asked, share)
    return {n: Categories(named[n], own, sigma) for n, own in zip(named, answers, strict=True)}
