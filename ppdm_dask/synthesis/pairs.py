"""The pairs of columns that the groups get most wrong: selected, measured, and put right by moves.

This is the loop of AIM (McKenna et al., 2022), with a pool of drawn rows as its model.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ppdm_dask.keys.secret import Secret
from ppdm_dask.privacy.wall import Cells, Wall, cross
from ppdm_dask.summary import Array
from ppdm_dask.synthesis.denoising import BESIDE, corrected, raked
from ppdm_dask.synthesis.model import LEVELS, Draft, Move, Scale
from ppdm_dask.synthesis.variables import Variable

ROUNDS, SWEEPS = 2, 3
SELECTING = 0.1  # Of the share. The rest measures.
MOST_WEIGHED, MOST_MEASURED = 600, 20  # Pairs in a round.
PER_CELL, MOST_BINS = 3, 16  # People in a cell, in deviations of noise; and bins of a number.
# The total variation distance past which a pair is worth mending. Moves leave seams in smooth
# columns, which tools that count clusters notice.
WRONG, WRONG_IF_SMOOTH = 0.01, 0.04
SETTLED = 0.004  # A move of fewer of the rows isn't made.
KNOTS = np.r_[0.002, 0.01, np.arange(1, 24) / 24, 0.99, 0.998]  # Of a shift, as ranks.
MEAN_GAP = math.sqrt(2 / math.pi)  # Of noise from zero, in deviations.

Pair = tuple[int, int]


def fit_moves(
    wall: Wall,
    variables: Sequence[Variable],
    scales: Sequence[Scale | None],
    pool: Sequence[Draft],
    share: float,
) -> tuple[list[Move], Sequence[Draft]]:
    """The moves, and the pool after them."""
    rng = wall.rng("pairs")
    varied = [number for number, variable in enumerate(variables) if variable.varies]
    pairs = list(combinations(rng.permutation(varied).tolist(), 2))
    pairs = [pairs[at] for at in rng.permutation(len(pairs))[:MOST_WEIGHED]]
    selecting, measuring = SELECTING * share / ROUNDS, (1 - SELECTING) * share / ROUNDS
    most = int(np.clip(round(math.sqrt(wall.people / wall.noise(share) / 20)), 1, MOST_MEASURED))
    sigma = wall.noise(measuring, min(most, len(pairs)))
    bins = int(np.clip(math.sqrt(wall.people / (PER_CELL * sigma)), 2, MOST_BINS))
    cuts = [_cuts(draft, scale, bins) for draft, scale in zip(pool, scales, strict=True)]
    real = list(map(_cells, variables, scales, cuts, strict=True))
    weight = wall.people / len(pool[0].states)  # The people that a row of the pool stands for.

    def tables(drafts: Sequence[Draft], wanted: Sequence[Pair]) -> list[Array]:
        cells = {at: drafts[at].cells(cuts[at]) for at in set().union(*wanted)}
        return [weight * _table(cells[a], cells[b], real[a].size, real[b].size) for a, b in wanted]

    targets: dict[Pair, Array] = {}
    moves, moved = list[Move](), pool
    for _ in range(ROUNDS):
        if not (pairs := [pair for pair in pairs if pair not in targets]):
            break
        guesses = tables(moved, pairs)
        asked = [(real[a], real[b], guess) for (a, b), guess in zip(pairs, guesses, strict=True)]
        misfits, noise = wall.misfits("misfits", asked, selecting)
        is_smooth = [variables[a].is_smooth and variables[b].is_smooth for a, b in pairs]
        chance = np.array([MEAN_GAP * np.sqrt(each * (1 + weight)).sum() for each in guesses])
        chance += 2 * wall.people * (WRONG_IF_SMOOTH - WRONG) * np.array(is_smooth)
        costs = np.array([np.minimum(MEAN_GAP * sigma, each).sum() / 2 for each in guesses])
        best = np.argsort(np.hypot(chance, costs) - misfits)[:most]
        best = best[(misfits - chance)[best] > max(BESIDE * noise, 2 * WRONG * wall.people)]
        if not len(best):
            break
        answers, noise = wall.counts("pairs", [cross(*asked[at][:2]) for at in best], measuring)
        for at, answer, first in zip(
            best, answers, tables(pool, [pairs[i] for i in best]), strict=True
        ):
            table = corrected(guesses[at], answer.reshape(first.shape), noise)
            targets[pairs[at]] = raked(table, first.sum(axis=1), first.sum(axis=0))
        moves, moved = _sweep(pool, cuts, targets, Secret(rng.bytes(32)))
    return moves, moved


def _cuts(draft: Draft, scale: Scale | None, bins: int) -> Array:
    """Levels at which the number changes, about equally many rows apart."""
    if scale is None:
        return np.empty(0, np.int16)
    levels, cuts = draft.numbered(), np.flatnonzero(np.diff(scale.numbers)) + 1
    if len(cuts) >= 1.5 * bins:
        below = np.bincount(levels, minlength=LEVELS).cumsum()[cuts - 1] / len(levels)
        count = max(round(bins * math.sqrt(len(levels) / len(draft.states))), 2)
        cuts = cuts[np.abs(below[:, None] - np.arange(1, count) / count).argmin(axis=0)]
    return np.unique(cuts).astype(np.int16)


def _cells(variable: Variable, scale: Scale | None, cuts: Array) -> Cells:
    """People's, as `Draft.cells` gives those of drawn rows."""
    states, last = variable.states.of, variable.states.size - 1
    if not (scale and variable.axis):
        return variable.states
    bins = variable.axis.numbers.bin(scale.numbers[cuts - 1] / 2 + scale.numbers[cuts] / 2)
    return Cells((last + bins).where(states == last, states), last + 1 + len(cuts))


def _table(rows: Array, columns: Array, height: int, width: int) -> Array:
    cells = rows * np.intp(width) + columns
    return np.bincount(cells, minlength=height * width).reshape(height, width).astype(float)


def _sweep(
    pool: Sequence[Draft], cuts: Sequence[Array], targets: dict[Pair, Array], secret: Secret
) -> tuple[list[Move], list[Draft]]:
    """Of each pair, the column that is in fewer others moves. The worst pair has the last word."""
    drafts, moves = [replace(each, states=each.states.copy()) for each in pool], list[Move]()
    ties = Counter(column for pair in targets for column in pair)
    for (parent, child), target in [*targets.items()][::-1] * SWEEPS:
        if ties[parent] < ties[child]:
            parent, child, target = child, parent, target.T
        cells, draft = drafts[parent].cells(cuts[parent]), drafts[child]
        now = _table(cells, draft.cells(cuts[child]), *target.shape)
        target = target * (now.sum(axis=1) / np.maximum(target.sum(axis=1), 1e-30))[:, None]
        if np.abs(target - now).sum() / 2 > SETTLED * len(cells):
            shifts = _shifts(cells, draft, cuts[child], target[:, draft.last :])
            moves.append(
                Move(parent, child, cuts[parent], _jumps(now, target, draft.last), *shifts)
            )
            moves[-1].apply(drafts, secret.derive(len(moves)))
    return moves, drafts


def _jumps(now: Array, target: Array, last: int) -> Array:
    """Rows leave the states that have too many, for those that have too few."""
    if not last:
        return np.empty(0)
    have, want = (np.c_[each[:, :last], each[:, last:].sum(axis=1)] for each in (now, target))
    among = np.where(want < have, have, have.sum(axis=1, keepdims=True))
    return np.asarray((want - have) / np.maximum(among, 1), np.float16)


def _shifts(cells: Array, draft: Draft, cuts: Array, target: Array) -> tuple[Array, Array]:
    """Within each cell, levels keep their order and shift until each bin has its share.

    A bin that shrinks keeps its shape, and one that grows takes on the shape that it has overall.
    """
    if draft.levels is None or not len(cuts):
        return np.empty(0), np.empty(0)
    is_number = draft.states == draft.last
    levels = draft.levels[is_number]
    ranked = np.bincount(levels, minlength=LEVELS).cumsum().searchsorted(KNOTS * len(levels))
    knots = np.unique(np.r_[0, cuts, ranked, LEVELS])
    pieces = knots.searchsorted(np.arange(LEVELS), side="right") - 1
    now = _table(cells[is_number], pieces.take(levels), len(target), len(knots) - 1)
    overall = now.sum(axis=0) + 1e-3
    now += overall / overall.sum() / 2  # So that no cell or piece is empty.
    bins = cuts.searchsorted(knots[:-1], side="right")
    have = np.add.reduceat(now, bins.searchsorted(np.arange(len(cuts) + 1)), axis=1)
    want = (target + 1e-9) * (have.sum(axis=1) / (target + 1e-9).sum(axis=1))[:, None]
    shape = overall / np.bincount(bins, overall)[bins]
    then = now * np.minimum(want / have, 1)[:, bins] + np.maximum(want - have, 0)[:, bins] * shape
    sources = [
        np.interp(np.r_[0, after.cumsum()], np.r_[0, before.cumsum()], knots)
        for before, after in zip(now, then, strict=True)
    ]
    return np.rint(sources).astype(np.int16), knots.astype(np.int16)
