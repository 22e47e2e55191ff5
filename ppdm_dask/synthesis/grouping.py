"""From variables to a noisy mixture: find groups, then describe each."""

import math
from collections.abc import Sequence

import numpy as np

from ppdm_dask.engine.threads import in_threads
from ppdm_dask.privacy.hidden import Hidden
from ppdm_dask.privacy.wall import Cells, Wall, cross
from ppdm_dask.summary import Array
from ppdm_dask.synthesis.denoising import onto_simplex, raked, shrunk
from ppdm_dask.synthesis.gaussians import Gaussians, fit_gaussians
from ppdm_dask.synthesis.groups import Groups, find_groups
from ppdm_dask.synthesis.smoothing import Pieces, smooth
from ppdm_dask.synthesis.variables import Axis, Variable

FINDING = 0.42  # Of the share. The rest describes the groups.
MOST_COORDINATES = 8  # Of a category.
MOST_CELLS = 2 * 10**7  # Of all people's points.
STATES_OF_A_NUMBER = 1.4  # Their weight. Unlike a category's, it doesn't grow as they get rarer.


def fit_groups(
    wall: Wall, variables: Sequence[Variable], most: int, fewest: float, share: float
) -> tuple[Array, Gaussians, list[Array]]:
    """The groups' sizes, their bells along the axes, and their shares of each variable's states."""
    spare = wall.remaining - share
    numeric = [each for each in variables if each.axis]
    coordinates = in_threads(Axis.coordinates, [each.axis for each in numeric])
    points, radius = _points(wall, variables, coordinates)
    members, groups = find_groups(wall, points, most, fewest, FINDING * share)

    part = (0.05 + 0.25 / len(variables)) * (wall.remaining - spare)
    [sizes], sigma = wall.counts("sizes", [members], part)
    alive = sizes >= max(fewest, 2 * sigma)
    if not alive.any():  # The largest then stands for everyone.
        alive[sizes.argmax()] = True
        sizes[alive] = wall.people
    sizes = np.maximum(sizes, max(sigma, 1))

    coded = [each for each in variables if each.states.size > 1]
    part = (wall.remaining - spare) * len(coded) / (len(coded) + 2 * len(numeric))
    found = _shares(wall, coded, members, sizes, alive, part) if coded else {}
    shares = [found.get(each.name, np.ones((len(sizes), 1))) for each in variables]
    bells = Gaussians.of(np.empty((len(sizes), 0)), np.empty((len(sizes), 0, 0)))
    if numeric:
        weights = np.array([each.weight for each in numeric])
        centres = radius * groups.centres[:, : len(numeric)] / weights
        rough = Groups(centres, radius * groups.radii / math.sqrt(np.mean(weights**2)), sizes)
        present = [own[:, -1] for own, each in zip(shares, variables, strict=True) if each.axis]
        points, part = Hidden.side_by_side(coordinates), wall.remaining - spare
        bells = fit_gaussians(wall, points, np.column_stack(present), members, rough, part)

    sizes, shares = sizes[alive], [own[alive] for own in shares]
    if numeric and not len(bells.unique):  # Each group has a covariance of its own.
        pieces = smooth(
            Pieces(sizes, bells.centres[alive], bells.covariances[alive], shares), sigma
        )
        return pieces.sizes, Gaussians.of(pieces.centres, pieces.covariances), pieces.shares
    bells = bells._replace(centres=bells.centres[alive], deviations=bells.deviations[alive])
    return sizes, bells, shares


def _points(
    wall: Wall, variables: Sequence[Variable], coordinates: Sequence[Hidden]
) -> tuple[Hidden, float]:
    """Where people lie, with numbers first and a usual length of 1; and what that length was."""
    numeric = [each for each in variables if each.axis]
    parts = [own.filled() * each.weight for own, each in zip(coordinates, numeric, strict=True)]
    variance = sum(each.weight**2 * each.totals[-1] / each.totals.sum() for each in numeric)
    most = int(np.clip(MOST_CELLS / wall.people / len(variables), 1, MOST_COORDINATES))
    for each in variables:
        if each.states.size > 1:
            shares = each.totals / each.totals.sum()
            corners = np.eye(len(shares)) - shares
            axes = np.linalg.svd(corners * np.sqrt(shares)[:, None]).Vh
            corners = corners @ axes[: min(len(shares) - 1, most)].T
            own = shares @ (corners**2).sum(axis=1)
            wanted = each.weight**2 * (min(STATES_OF_A_NUMBER * own, 1) if each.axis else 1)
            corners = np.vstack([0 * corners[:1], corners * math.sqrt(wanted / own)])
            parts.append((each.states.of + 1).look_up(corners.astype(np.float32)))
            variance += wanted
    radius = 0.95 * math.sqrt(variance)  # The mean of a length is under the root of its square's.
    return Hidden.side_by_side(parts) / np.float32(radius), radius


def _shares(
    wall: Wall, coded: Sequence[Variable], members: Cells, sizes: Array, alive: Array, share: float
) -> dict[str, Array]:
    """Each group's shares of each variable's states, leaning on everyone's where they are noisy."""
    tables, sigma = wall.counts("shares", [cross(members, each.states) for each in coded], share)
    drawn, shares = np.where(alive, sizes, 1e-6), {}
    for each, table in zip(coded, tables, strict=True):
        table = table.reshape(len(sizes), -1)
        trust = each.sigma**2 / (each.sigma**2 + len(sizes) * sigma**2)  # In the sum over groups.
        totals = np.maximum((1 - trust) * each.totals + trust * table.sum(axis=0), each.totals / 2)
        overall = totals / totals.sum()
        own = onto_simplex(overall + shrunk(table / sizes[:, None] - overall, sigma / sizes))
        own = raked(own * drawn[:, None], drawn, overall * drawn.sum())
        shares[each.name] = own / drawn[:, None]
    return shares
