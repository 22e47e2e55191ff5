"""The insider."""

from ppdm_dask.attacks.exposure import Exposure, Reidentification


def attack(exposure: Exposure) -> Reidentification | None:
    """Holds the key's fitted maps and a person's whole record, and looks for their released row.

    The insider sends the record through the maps and picks the nearest row: distance-based record
    linkage. Only the randomness drawn for each row, and rows that look alike, stand in the way.
    None if the maps aren't known.
    """
    return exposure.expected and exposure.reidentify(exposure.informed_searches(exposure.expected))
