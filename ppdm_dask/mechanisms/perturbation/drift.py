"""What was missing, clipped and pooled in real rows, and how far a later batch has moved."""

from collections.abc import Sequence

import numpy as np

from ppdm_dask.columns.kinds import Category, Kind, Number, Shares
from ppdm_dask.columns.profile import Profile
from ppdm_dask.columns.strays import WILD_SHARE
from ppdm_dask.encoding import Encoding
from ppdm_dask.errors import InputError
from ppdm_dask.mechanisms.description import Column, Tallies
from ppdm_dask.mechanisms.perturbation.rows import RealRows

MAX_DRIFT = 3.0


def tally_columns(real: RealRows, encoding: Encoding) -> Tallies:
    profile, pooled, drift = real.clipped(encoding.columns), {}, {}
    for kind in encoding.columns:
        if type(kind) is Category:
            unnamed = round(profile.shares_of(kind.name, kind.named)[-1] * profile.rows)
            pooled[kind.name] = unnamed - profile.missing[kind.name]
        if real.batch.recipe:
            drift[kind.name] = _drift(kind, real, profile)
    return Tallies(profile.missing, profile.unparsed, profile.clipped, pooled, drift)


def check_drift(encoding: Encoding, columns: Sequence[Column], rows: int) -> None:
    private = [column for column in columns if column.role == "private"]
    if all(column.missing == rows for column in private):
        raise InputError("Every private value in this batch is missing. Check what wrote it.")
    numbers = {kind.name for kind in encoding.columns if isinstance(kind, Number)}
    for column in private:
        if column.name in numbers and (column.drift or 0) > MAX_DRIFT:
            raise InputError(
                f"Column {column.name!r} has drifted: its mean is {column.drift:,.1f} standard "
                f"deviations from the key's fit, and the limit is {MAX_DRIFT:g}. Check the "
                "column, or start a new key: without the column, if it always grows."
            )


def _drift(kind: Kind, real: RealRows, clipped: Profile) -> float:
    """How far the batch's mean, after filling, lies from the key's, in the key's deviations."""
    if isinstance(kind, Number):
        # A few wild values aren't drift. Many are a change of units, which clipping would hide.
        is_few = clipped.clipped.get(kind.name, 0) <= 2 * WILD_SHARE * clipped.rows
        moments = (clipped if is_few else real.profile).moments_of(kind.name)
        return float(abs(moments.mean - kind.mean) * moments.count / clipped.rows / kind.deviation)
    assert isinstance(kind, Category)
    shares: Sequence[float] = (
        kind.values(real.sample.rows[kind.name]).mean(axis=0).tolist()
        if isinstance(kind, Shares)
        else clipped.shares_of(kind.name, kind.named)
    )
    spread = np.sqrt(max(1 - np.sum(np.square(kind.shares)), 0)) or 1
    return float(np.linalg.norm(np.subtract(shares, kind.shares)) / spread)
