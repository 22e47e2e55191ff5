"""Fitting an encoding with differential privacy: every scale, name and share in it is noisy."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import coded
from ppdm_dask.columns.encoding import Encoding
from ppdm_dask.columns.kinds import Category, Kind, Log, Number, Shares, Style
from ppdm_dask.columns.kinds.category import MOST_NAMED
from ppdm_dask.columns.tally import FEWEST_TO_NAME, Noisy
from ppdm_dask.columns.wild import Bounds
from ppdm_dask.privacy.categories import Named, name_values
from ppdm_dask.privacy.layout import Layout, Span
from ppdm_dask.privacy.queries import EVIDENT
from ppdm_dask.privacy.scales import Amounts, Scale, find_scales
from ppdm_dask.summary import Array

NOTHING_TO_NAME = "no value is common enough to name"
TOO_FEW_DIFFER = "too few values differ to show"
MOST_CLIPPED = 0.1  # Of a later batch's people. If there are more, the column has moved.
CENTURY = 36_525 * 86_400  # Seconds.


def fit_privately(
    sample: pa.Table, kinds: Sequence[Kind], style: Style, tally: Noisy
) -> tuple[list[Kind], dict[str, Scale]]:
    """The kinds, fitted to a sample with one row for each person, and each number's scale."""
    numbers = [kind for kind in kinds if isinstance(kind, Number)]
    categories = [k for k in kinds if isinstance(k, Category) and not isinstance(k, Shares)]
    naming = partial(
        name_values,
        people=tally.people,
        accountant=tally.accountant,
        floor=FEWEST_TO_NAME,
        most=MOST_NAMED[style.categories],
        others=len(numbers),
    )
    fitted: list[Kind] = [*with_names(categories, sample, naming)]
    amounts = [amounts_of(kind, sample[kind.name]) for kind in numbers]
    scales = find_scales(amounts, tally.people, tally.accountant, others=len(categories))
    fitted += map(_scaled, numbers, scales)
    by_name = {kind.name: kind for kind in [*kinds, *fitted]}
    return list(by_name.values()), {k.name: s for k, s in zip(numbers, scales, strict=True)}


def find_moved(sample: pa.Table, encoding: Encoding, tally: Noisy) -> list[str]:
    """The numbers that have left their first batch's range, so that clipping would hide drift."""
    if not (kinds := encoding.bounded):
        return []
    exact = [kind.wild(sample[kind.name]) for kind in kinds]
    counts, noise = tally.count("out of range", exact, math.sqrt(len(kinds)), 1 / 10)
    most = max(MOST_CLIPPED * tally.people, min(EVIDENT * noise, tally.people / 2))
    return [kind.name for kind, count in zip(kinds, counts, strict=True) if count > most]


def unnamed(kinds: Sequence[Kind]) -> dict[str, str]:
    """The fitted categories that would be nothing but their pool, each with that reason."""
    return {k.name: NOTHING_TO_NAME for k in kinds if isinstance(k, Category) and not k.named}


def amounts_of(kind: Number, column: pa.ChunkedArray) -> Amounts:
    return Amounts(
        np.asarray(kind.read(column), np.float64),
        log=True if isinstance(kind, Log) else False if kind.pinned else None,
        find_codes=not kind.pinned,
        whole=pa.types.is_integer(column.type),
        time=kind.is_time,
        flag=pa.types.is_boolean(column.type),
    )


def with_names(
    kinds: Sequence[Category], sample: pa.Table, naming: Callable[[list[Array]], list[Named]]
) -> list[Category]:
    """The categories, with the values that `naming` lets be named and with their shares."""
    texts = [coded(pa.chunked_array([kind.read(sample[kind.name])])) for kind in kinds]
    codes = [np.where(places < len(entries), places, -1) for entries, places in texts]
    fitted = []
    for kind, (entries, _), named in zip(kinds, texts, naming(codes) if kinds else [], strict=True):
        shares = dict(
            zip(entries.take(named.codes).to_pylist(), named.shares.tolist(), strict=False)
        )
        values = sorted(shares)
        fitted.append(
            kind.but(named=values, shares=[*map(shares.get, values), float(named.shares[-1])])
        )
    return fitted


def layout_of(encoding: Encoding, scales: dict[str, Scale] | None) -> Layout:
    """What drawn rows must keep to. A later batch has no `scales`, as its ranges may have moved."""
    width, (shift, scale) = len(encoding.names), encoding.units
    low, high = np.full(width, -np.inf), np.full(width, np.inf)
    categories: list[Span] = []
    shares: list[Span] = []
    for kind in encoding.columns:
        at = encoding.spans[kind.name].start
        if isinstance(kind, Category):
            # In a later batch, values that weren't named may come, even if none did at first.
            points = kind.points(encoding.style)
            points = points[:, :-1] if scales is not None and not kind.shares[-1] else points
            (shares if isinstance(kind, Shares) else categories).append(Span(at, points))
        elif scales is not None:
            found = scales[kind.name]
            low[at], high[at], mean = (
                np.array([found.low, found.high, found.mean]) - shift[at]
            ) / scale[at]
            if found.constant:
                categories.append(Span.of_values(at, mean))
            elif found.two_valued:
                categories.append(
                    Span.of_values(at, low[at], high[at], *[mean] * (found.missing > 0))
                )
    return Layout(width, categories, shares, *(() if scales is None else (low, high)))


def _scaled(kind: Number, scale: Scale) -> Number:
    if scale.log_unit:
        why = kind.why if isinstance(kind, Log) else ", ".join(filter(None, [kind.why, "skewed"]))
        kind = Log(**kind.model_dump(exclude={"kind", "unit", "why"}), unit=scale.log_unit, why=why)
    else:
        why = ", ".join(filter(None, [kind.why, TOO_FEW_DIFFER * scale.constant]))
        kind = kind.but(bounds=_bounds(scale, kind.is_time), why=why)
    return kind.with_codes(scale.codes, scale.usual).but(
        mean=scale.mean, deviation=scale.deviation, rounding=_rounding(scale)
    )


def _rounding(scale: Scale) -> float | None:
    return 1e-12 * max(abs(scale.mean), 1) if scale.constant else None


def _bounds(scale: Scale, is_time: bool) -> Bounds:
    """Values that the noise hid would swamp every distance, so they are drawn in to the range."""
    middle, half = scale.low / 2 + scale.high / 2, scale.high / 2 - scale.low / 2
    reach = max(half, CENTURY) if is_time else half  # Later batches have later dates.
    reach = max(reach, _rounding(scale) or 0)
    return Bounds(median=middle, reach=reach, low=scale.low, high=scale.high)
