"""Whether a new batch still fits the coordinates of its key."""

from ppdm_dask.columns.encoding import Encoding, Number
from ppdm_dask.columns.wild import WILD_SHARE
from ppdm_dask.commands.survey import Survey
from ppdm_dask.errors import InputError

MAX_DRIFT = 3.0


def drift(survey: Survey, encoding: Encoding) -> dict[str, float]:
    """How far each private column has moved since the fit, in fitted standard deviations."""
    tamed = survey.tamed(encoding.fences)
    few = 2 * WILD_SHARE * tamed.rows
    # A few wild values aren't drift. Many are a change of units, which clipping would hide.
    return {
        column.name: column.drift(
            survey.profile if tamed.clipped.get(column.name, 0) > few else tamed
        )
        for column in encoding.columns
    }


def check_drift(survey: Survey, encoding: Encoding) -> None:
    if all(survey.profile.missing[name] == survey.lake.rows for name in encoding.sources):
        raise InputError("Every private value in this batch is missing. Check what wrote it.")
    moved = drift(survey, encoding)
    for column in encoding.columns:
        if isinstance(column, Number) and moved[column.name] > MAX_DRIFT:
            raise InputError(
                f"Column {column.name!r} has drifted: its mean is {moved[column.name]:,.1f} "
                f"standard deviations from the key's fit, and the limit is {MAX_DRIFT:g}. Check "
                "the column, or start a new key: without the column, if it always grows."
            )
