"""The risk that a release is judged by, and what to tell the owner when it is too high."""

import math
import shlex
from collections.abc import Sequence

from ppdm_dask.attacks import Audit
from ppdm_dask.commands.original import Original
from ppdm_dask.errors import listed
from ppdm_dask.methods import Microaggregate
from ppdm_dask.methods.cells import MOST_CELLS, Counts
from ppdm_dask.methods.chain import Chain
from ppdm_dask.report.model import Risk

MAX_ROWS_PER_PERSON = 1.5


def risk_of(original: Original, audit: Audit, cells: Counts | None) -> Risk:
    survey, limit, basis = original.survey, original.job.max_risk, "all rows"
    if survey.rows_per_person > MAX_ROWS_PER_PERSON:
        rate = 1.0
        reason = (
            f"{survey.roles.person!r} has {survey.rows_per_person:,.1f} rows for each value, "
            "so rows that look alike may all be one person's"
        )
    elif cells and cells.overflowed:
        rate = 1.0
        reason = f"groups and kept values make over {MOST_CELLS:,} combinations, too many to check"
    elif cells:
        rate, reason = 1 / cells.smallest, _among(cells.smallest)
    elif 1 / (alike := _fewest_alike(original)) > audit.reidentification:
        rate, reason = 1 / alike, _among(alike)
    else:
        rate, reason = audit.reidentification, audit.worst
        basis = basis if survey.holds_every_row else "sample"
    smallest = cells.smallest if cells else None
    return Risk(
        rate, limit, reason, basis, smallest, survey.roles.person, survey.rows_per_person, audit
    )


def refusal(original: Original, chain: Chain, risk: Risk, refitted: bool) -> str:
    """Who could do what, what is to blame, and the options that would mend it."""
    survey = original.survey
    needed = math.ceil(round(1 / risk.limit, 9)) if risk.limit else 0
    mends = []
    if survey.rows_per_person > MAX_ROWS_PER_PERSON:
        mends.append(
            "Aggregate to one row for each person first. If that column doesn't tell people apart, "
            "name the one that does with --person, or give --person none."
        )
    if blamed := _rare_kept_columns(original.rarest_kept, needed):
        others = [name for name in survey.roles.keep if name not in blamed]
        instead = f"give --keep {_option(others)}" if others else "leave out --keep"
        mends.append(
            f"Some values of the kept {listed(blamed)} are shared by fewer than {needed} rows: "
            f"{instead}, and transform them or give --drop {_option(blamed)}."
        )
    grouped = chain.around_grouping()
    size = f":size={needed}" if needed > Microaggregate.size else ""
    if needed and not grouped:
        method = shlex.quote(f"microaggregate{size}+{chain}")
        mends.append(f"To hide people in groups, give --method {method}.")
    elif grouped and needed > grouped.step.size:
        mends.append(f"For larger groups, use microaggregate:size={needed} in --method.")
    if mends and not refitted:
        mends.append("Another method or other kept columns need a new key.")
    if needed and not mends:
        mends.append("Check whether a few people have most of the rows of some kept values.")
    anyway = math.ceil(risk.reidentification * 100) / 100 if grouped else 1
    return (
        f"Not published: the risk of re-identification is {risk.reidentification:.1%}, above the "
        f"limit of {risk.limit * 100:g}%, because {risk.reason}. {' '.join(mends)} "
        f"To publish it anyway, give --max-risk {anyway:g}."
    ).replace("  ", " ")


def _fewest_alike(original: Original) -> float:
    """By their kept values alone."""
    return min(original.rarest_kept.values(), default=math.inf)


def _among(alike: float) -> str:
    if alike == 1:
        return "some people are the only ones with their kept values"
    return f"the most exposed people hide among {alike:,} alike"


def _rare_kept_columns(rarest: dict[tuple[str, ...], int], needed: int) -> list[str]:
    """Those with a rare value of their own or, failing that, those that are rare together."""
    rare = [names for names, rows in rarest.items() if rows < needed]
    return [names[0] for names in rare if len(names) == 1] or [n for names in rare for n in names]


def _option(names: Sequence[str]) -> str:
    return shlex.quote(",".join(names))
