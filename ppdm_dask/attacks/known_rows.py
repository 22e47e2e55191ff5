"""The attackers who look for someone's row: an insider, and one who knows some rows."""

from collections.abc import Iterator
from dataclasses import dataclass

from ppdm_dask.attacks.exposure import (
    Exposure,
    Guess,
    Map,
    RecordLinkage,
    Reidentification,
    Search,
    learn_maps,
)
from ppdm_dask.attacks.targets import Rate, most_successful, recovered
from ppdm_dask.summary import Array

ROWS_KNOWN = (2, 5, 10, 20, 50, 100, 300)
CURVE_TARGETS = 150
BROKEN = 0.5


@dataclass(frozen=True)
class CurvePoint:
    known: int
    reidentified: Rate
    recovered: Rate


@dataclass(frozen=True)
class KnownRows(Reidentification):
    """`everyone` and `isolated` are with the most rows known, as in the curve's last point."""

    curve: list[CurvePoint]
    rows_to_break: int | None  # The fewest tried with which half of the others are found.


def insider(exposure: Exposure) -> Reidentification | None:
    """Holds the key's fitted maps and a person's whole record, and looks for their released row.

    The insider sends the record through the maps and picks the nearest row: distance-based record
    linkage. Only the randomness drawn for each row, and rows that look alike, stand in the way.
    None if the maps aren't known.
    """
    return exposure.expected and exposure.reidentify(exposure.informed_searches(exposure.expected))


def attack(exposure: Exposure) -> KnownRows | None:
    """Has no key, but knows some people both before and after: colleagues, or rows they planted.

    Learns the map from those rows, finds everyone else by it, and runs it backwards to read
    their values: the known input-output attack (Liu, Giannella and Kargupta, 2006).
    None if the table is too small to know two rows of.
    """
    people = exposure.people
    if len(people.known) < 2:
        return None
    counts = [count for count in ROWS_KNOWN if count < len(people.known)]
    best, curve = reidentify(exposure), [_point(exposure, count) for count in counts]
    assert best
    most = len(people.known)
    curve.append(CurvePoint(most, best.everyone, best_inverse(exposure, most)[0]))
    broken = (point.known for point in curve if point.reidentified.rate >= BROKEN)
    return KnownRows(best.everyone, best.isolated, curve, next(broken, None))


def reidentify(exposure: Exposure) -> Reidentification | None:
    """Only the last point of `attack`'s curve."""
    return exposure.reidentify(_every_search(exposure)) if len(exposure.people.known) >= 2 else None


def best_inverse(exposure: Exposure, count: int) -> tuple[Rate, Map]:
    """With `count` rows known, the map back to values that recovers the most, and how much."""
    people = exposure.people
    values, targets = people.values, people.everyone[: people.at_most(len(people.everyone))]
    maps = exposure.maps_back(count)
    scored = [(recovered(back(exposure.released[targets]), values[targets]), back) for back in maps]
    return max(scored, key=lambda pair: pair[0].rate)


def _point(exposure: Exposure, count: int) -> CurvePoint:
    people = exposure.people
    targets = people.everyone[: people.at_most(CURVE_TARGETS)]
    found = Rate.of(targets[:0])
    for guess in _guesses(exposure, people.known[:count]):
        for search in exposure.plain_searches(guess):
            if found.rate < 1:
                found = most_successful(Rate.of(search(targets)), found)
    return CurvePoint(count, found, best_inverse(exposure, count)[0])


def _guesses(exposure: Exposure, known: Array) -> list[Guess]:
    values = exposure.people.values

    def guess_by(forward: Map) -> Guess:
        return lambda targets: forward(values[targets])

    return list(map(guess_by, learn_maps(values[known], exposure.released[known])))


def _every_search(exposure: Exposure) -> Iterator[Search]:
    people = exposure.people
    for guess in _guesses(exposure, people.known):
        yield from exposure.informed_searches(guess)
    back = exposure.maps_back(len(people.known))[0]  # The linear one.
    linkage = RecordLinkage(back(exposure.released), people.kept, lambda rows: rows)
    yield lambda targets: linkage.scores(people.values[targets], targets)
