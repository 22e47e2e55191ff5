"""The risk that a release is judged by, and what to tell the owner when it is too high."""

import math
import shlex
from collections.abc import Sequence
from functools import partial

from ppdm_dask.attacks import Audit
from ppdm_dask.columns.hashing import row_hashes
from ppdm_dask.errors import listed
from ppdm_dask.lake import Block
from ppdm_dask.methods import Microaggregate
from ppdm_dask.methods.cells import MOST_CELLS, Counts
from ppdm_dask.methods.chain import Chain
from ppdm_dask.report.model import Risk
from ppdm_dask.runs.survey import Survey

MAX_ROWS_PER_PERSON = 1.5


def risk_of(survey: Survey, audit: Audit, cells: Counts | None, limit: float) -> Risk:
    basis = "all rows"
    if survey.rows_per_person > MAX_ROWS_PER_PERSON:
        rate = 1.0
        reason = (
            f"{survey.roles.people[0]!r} has {survey.rows_per_person:,.1f} rows for each value, "
            "so rows that look alike may all be one person's"
        )
    elif cells and cells.overflowed:
        rate = 1.0
        reason = f"groups and kept values make over {MOST_CELLS:,} combinations, too many to check"
    elif cells:
        rate, alike = 1 / cells.smallest, cells.smallest
        reason = f"each person hides among at least {alike:,} rows"
        if alike == 1:
            reason = "anyone who knows the kept values can single some people out"
    else:
        rate, reason = audit.reidentification, audit.worst
        basis = basis if survey.holds_every_row else "sample"
    smallest = cells.smallest if cells else None
    person = next(iter(survey.roles.people), None)
    return Risk(rate, limit, reason, basis, smallest, person, survey.rows_per_person, audit)


def refusal(survey: Survey, chain: Chain, risk: Risk, refitted: bool) -> str:
    """Who could do what, what is to blame, and the options that would mend it."""
    needed = math.ceil(round(1 / risk.limit, 9)) if risk.limit else 0
    mends = []
    if survey.rows_per_person > MAX_ROWS_PER_PERSON:
        mends.append(
            "Aggregate to one row for each person first. If that column doesn't tell people apart, "
            "name the one that does with --person, or give --person none."
        )
    if blamed := _rare_kept_columns(survey, needed):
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
    anyway = math.ceil(risk.reidentification * 100) / 100 if grouped else 1
    return (
        f"Not published: the risk of re-identification is {risk.reidentification:.1%}, above the "
        f"limit of {risk.limit * 100:g}%, because {risk.reason}. {' '.join(mends)} "
        f"To publish it anyway, give --max-risk {anyway:g}."
    ).replace("  ", " ")


def _rare_kept_columns(survey: Survey, needed: int) -> list[str]:
    """Those with a rare value of their own or, failing that, those that are rare together."""
    keep = survey.roles.keep
    if not keep:
        return []
    *alone, together = survey.lake.reduce("Counting kept values", keep, partial(_count_kept, keep))
    rare = [name for name, counts in zip(keep, alone, strict=True) if counts.smallest < needed]
    return rare or (list(keep) if together.smallest < needed else [])


def _count_kept(keep: Sequence[str], block: Block) -> tuple[Counts, ...]:
    selections = [*([name] for name in keep), keep]
    return tuple(Counts.of(row_hashes(block.table, names)) for names in selections)


def _option(names: Sequence[str]) -> str:
    return shlex.quote(",".join(names))
