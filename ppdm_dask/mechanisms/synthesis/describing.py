"""What the owner is told of a synthetic release's input. It is made from the raw rows."""

from collections.abc import Sequence

import numpy as np

from ppdm_dask.columns.kinds import Category, Number, Shares
from ppdm_dask.columns.values import count_missing
from ppdm_dask.mechanisms.description import Description, Tallies, describe_columns, describe_people
from ppdm_dask.mechanisms.synthesis.fitting import Prepared
from ppdm_dask.mechanisms.synthesis.kept import Kept
from ppdm_dask.mechanisms.synthesis.sampling import SampledRows
from ppdm_dask.privacy.fitting import LARGEST

ROWS_FOR_DRIFT = 20_000


def describe(
    rows: SampledRows, people: Prepared, kept: Sequence[Kept], is_later: bool
) -> Description:
    roles = people.roles
    withheld = {each.name: each.withheld for each in kept if each.withheld}
    notes = dict.fromkeys(roles.keep, "drawn with each group's noisy shares")
    notes |= {
        n: f"{notes[n]}; {share:.1%} too rare to name, so null" for n, share in withheld.items()
    }
    notes[roles.pseudonym or ""] = "replaced by tokens, which stand for no person"
    unmatched = np.rint(people.unmatched / people.sample.rate).astype(int).tolist()
    tallies = _tally(rows, people, withheld, _drift(people) if is_later else {})
    return Description(
        describe_people(rows.data, people.plan, people.day, unmatched),
        describe_columns(rows.data, roles, people.plan, people.encoding, tallies, notes),
    )


def _tally(
    rows: SampledRows, people: Prepared, withheld: dict[str, float], drift: dict[str, float]
) -> Tallies:
    """Nulls were counted in all rows. What only reading a value tells is scaled from the sample."""
    sample, unparsed, clipped = people.sample, {}, {}
    missing = dict(rows.missing)
    pooled = {
        name: round(share * len(sample.people) / sample.rate) for name, share in withheld.items()
    }
    for kind in people.encoding.columns:
        name, column = kind.name, sample.rows[kind.name]
        if isinstance(kind, Number):
            absent = int(np.isnan(kind.read(column)).sum())
            clipped[name] = round(kind.wild(column) / sample.rate)
            unparsed[name] = round(kind.unparsed(column) / sample.rate)
        elif isinstance(kind, Category) and not isinstance(kind, Shares):
            absent = kind.read(column).null_count
            pooled[name] = round(
                (np.sum(kind.values(column) == len(kind.named)) - absent) / sample.rate
            )
        else:
            continue
        if people.plan.reshapes:
            missing[name] = round(absent / sample.rate)
        else:
            missing[name] += round((absent - count_missing(column)) / sample.rate)
    return Tallies(missing, unparsed, clipped, pooled, drift)


def _drift(people: Prepared) -> dict[str, float]:
    """In the key's units, the first batch had mean 0."""
    encoding, rows = people.encoding.standardized(), people.sample.first(ROWS_FOR_DRIFT).rows
    with np.errstate(over="ignore"):
        slabs = (slab.clip(-LARGEST, LARGEST) for _, slab in encoding.slabs(rows))
        mean = sum(slab.sum(axis=0) for slab in slabs) / len(rows)
    return {
        k.name: float(np.linalg.norm(np.asarray(mean)[encoding.spans[k.name]]) / k.weight)
        for k in encoding.columns
    }
