"""Making sure, over all rows, that nobody stands out by their group or by their kept values."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ppdm_dask.commands.survey import Survey
from ppdm_dask.commands.sweep import Sweep
from ppdm_dask.errors import InputError
from ppdm_dask.keys.hashing import row_hashes
from ppdm_dask.methods.cells import Counts
from ppdm_dask.methods.chain import Grouped
from ppdm_dask.methods.moves import Moves
from ppdm_dask.sources import Block


def fill_cells(
    survey: Survey, sweep: Sweep, grouped: Grouped, limit: float
) -> tuple[Sweep, Counts]:
    """The sweep with its thin cells merged, and a count that no cell of the lake falls below."""
    size, centres = grouped.step.size, grouped.step.centres_
    if survey.lake.rows < size:
        raise InputError(
            f"The source has {survey.lake.rows} rows, too few for one group of {size}. "
            "Release it together with another batch."
        )
    if survey.roles.keep or len(survey.one_row_each) < len(survey.sample):
        sweep = replace(sweep, person=survey.roles.person)
    is_large = survey.lake.rows >= 2 * len(survey.sample)
    if is_large and not survey.roles.keep and not grouped.before.draws_per_row:
        # A group that is full in the sample is full in the lake, which saves a pass.
        seen = sweep.rehearse(survey.sample).cells
        if seen and len(seen.ids) == len(centres) and 1 / seen.smallest <= min(1 / size, limit):
            return sweep, seen
    cells = sweep.count_cells(survey.lake)
    moves = Moves.filling(cells, centres, size)
    filled = replace(sweep, recipe=replace(sweep.recipe, moves=moves))
    return filled, cells.renamed(moves.destinations)


def rarest_kept(survey: Survey) -> dict[tuple[str, ...], int]:
    """The rows of the rarest value: of each kept column, and last of all of them together."""
    keep = survey.roles.keep
    selections = list(dict.fromkeys([*((name,) for name in keep), keep]))
    counts = survey.lake.reduce("Counting kept values", keep, partial(_count, selections))
    return {names: each.smallest for names, each in zip(selections, counts, strict=True)}


def _count(selections: Sequence[tuple[str, ...]], block: Block) -> tuple[Counts, ...]:
    return tuple(Counts.of(row_hashes(block.table, names)) for names in selections)
