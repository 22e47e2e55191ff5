"""The promise of a release of real rows, and what to tell the owner when it can't be kept."""

import math
import shlex
from collections.abc import Sequence
from functools import partial

from ppdm_dask.attacks import Audit
from ppdm_dask.errors import listed
from ppdm_dask.keys.hashing import row_hashes
from ppdm_dask.mechanisms.guarantee import Risk
from ppdm_dask.mechanisms.perturbation.rows import RealRows
from ppdm_dask.methods.cells import Counts
from ppdm_dask.people.person import Person
from ppdm_dask.sources import Block

MAX_ROWS_PER_PERSON = 1.5


def refusal(real: RealRows, risk: Risk, better_method: str | None, anyway: float) -> str | None:
    """Who could do what, what is to blame, and the options that would mend it.

    `anyway` is the limit that would let the release pass next time too.
    """
    if risk.is_acceptable:
        return None
    needed, mends = people_needed(risk.limit), []
    if risk.rows_per_person > MAX_ROWS_PER_PERSON:
        mends.append(
            "Give --summarise auto to make one row for each person. If that column doesn't "
            "tell people apart, name the one that does with --person, or give --person none."
        )
    if blamed := _rare_kept_columns(count_rarest_kept(real), needed):
        others = [name for name in real.prepared.roles.keep if name not in blamed]
        instead = f"give --keep {_option(others)}" if others else "leave out --keep"
        mends.append(
            f"Some values of the kept {listed(blamed)} are shared by fewer than {needed} "
            f"people: {instead}, and transform them or give --drop {_option(blamed)}."
        )
    if needed and better_method:
        mends.append(better_method)
    if mends and real.batch.recipe:
        mends.append("Another method or other kept columns need a new key.")
    if needed and not mends:
        mends.append("Check whether a few people have most of the rows of some kept values.")
    mends.append(f"To publish it anyway, give --max-risk {anyway:g}.")
    return (
        f"Not published: the risk of re-identification is {risk.reidentification:.1%}, above "
        f"the limit of {risk.limit * 100:g}%, because {risk.reason}. {' '.join(mends)}"
    )


def risk_of(
    real: RealRows, audit: Audit, rate: float, reason: str, basis: str, smallest: int | None = None
) -> Risk:
    """The risk that the mechanism found, unless people have so many rows that it means nothing."""
    data = real.data
    each = data.census.rows_per_person if real.population.person.columns else 1.0
    if each > MAX_ROWS_PER_PERSON:
        rate, basis = 1.0, "all rows"
        reason = (
            f"{str(data.person)!r} has {each:,.1f} rows for each value, so rows that look alike "
            "may all be one person's"
        )
    return Risk(
        rate,
        real.batch.job.max_risk,
        reason,
        basis,
        smallest,
        str(data.person) or None,
        each,
        audit,
    )


def people_needed(limit: float) -> int:
    """To hide among, for a risk within `limit`. 0 if no number would do."""
    return math.ceil(round(1 / limit, 9)) if limit else 0


def among(alike: int) -> str:
    if alike == 1:
        return "some people are the only ones with their kept values"
    return f"the most exposed people hide among {alike:,} alike"


def count_rarest_kept(real: RealRows) -> dict[tuple[str, ...], int]:
    """The people of the rarest value: of each kept column, and last of all of them together."""
    keep, person = real.prepared.roles.keep, real.population.person
    if not keep:
        return {}
    selections = list(dict.fromkeys([*((name,) for name in keep), keep]))
    most = max(people_needed(real.batch.job.max_risk), 100)
    visit = partial(_count, selections, person, most)
    counts = real.once(
        "kept", lambda: real.table.reduce("Counting kept values", [*keep, *person.columns], visit)
    )
    return {names: each.smallest for names, each in zip(selections, counts, strict=True)}


def _count(
    selections: Sequence[tuple[str, ...]], person: Person, most: int, block: Block
) -> tuple[Counts, ...]:
    people = person.hashes(block) if person.columns else None
    return tuple(Counts.of(row_hashes(block.table, names), people, most) for names in selections)


def _rare_kept_columns(rarest: dict[tuple[str, ...], int], needed: int) -> list[str]:
    """Those with a rare value of their own or, failing that, those that are rare together."""
    rare = [names for names, people in rarest.items() if people < needed]
    return [names[0] for names in rare if len(names) == 1] or [n for names in rare for n in names]


def _option(names: Sequence[str]) -> str:
    return shlex.quote(",".join(names))
