"""The attacker who wants one fact about someone."""

from dataclasses import dataclass

import numpy as np

from ppdm_dask.attacks.exposure import Exposure
from ppdm_dask.attacks.known_rows import best_inverse
from ppdm_dask.attacks.targets import CLOSE_ENOUGH, Rate, blind_guess, most_successful
from ppdm_dask.linalg.geometry import squared_distances
from ppdm_dask.summary import Array

RELEASED_ROWS = 1_000
TARGETS = 250


@dataclass(frozen=True)
class InferenceRisk:
    """risk = (attack - control) / (1 - control); `low` and `high` come from their intervals.

    Where that interval includes 0, the difference may be chance, and the risk is given as 0.
    """

    risk: float
    low: float
    high: float
    attack: Rate
    control: Rate

    @classmethod
    def of(cls, attack: Rate, control: Rate) -> InferenceRisk:
        pairs = (attack.rate, control.rate), (attack.low, control.high), (attack.high, control.low)
        risk, low, high = (max(a - c, 0) / (1 - c) if c < 1 else 0.0 for a, c in pairs)
        return cls(risk if low else 0.0, low, high, attack, control)


@dataclass(frozen=True)
class Inference:
    column: str | None  # The one most at risk. None if no risk stands out from chance.
    risk: float
    by_column: dict[str, InferenceRisk]


def attack(exposure: Exposure) -> Inference | None:
    """Knows all but one of a person's values, and reads that one off the nearest released row.

    The release is first mapped back as well as known rows allow. The same attack on people whose
    rows the attacker doesn't have shows what the population's patterns alone give away, as in
    Anonymeter (Giomi and others, 2023). So does guessing the commonest value, and the better of
    the two is the control. None if the table is too small, or has one column.
    """
    people = exposure.people
    count = min(people.at_most(TARGETS), len(people.strangers) // 2)
    if len(people.known) < 2 or len(people.spans) < 2:
        return None
    given = people.strangers[count : count + people.at_most(RELEASED_ROWS)]
    targets = people.strangers[: 2 * count]  # The controls, then as many who are in `given`.
    truth = people.values[targets]
    rebuilt = best_inverse(exposure, len(people.known))[1](exposure.released[given])
    narrow_truth, narrow_rebuilt = truth.astype(np.float32), rebuilt.astype(np.float32)
    distances = squared_distances(narrow_truth, narrow_rebuilt)
    distances[people.kept[targets, None] != people.kept[given]] = np.inf
    by_column = {}
    for name, span in people.spans.items():
        if span.start == span.stop:
            continue
        secret, shown = narrow_truth[:, span], narrow_rebuilt[:, span]
        # Takes the secret out of each distance, but for a term that is the same along a row.
        others = np.dot(2 * secret, shown.T)
        others += distances
        others -= (shown**2).sum(axis=1)
        guess = rebuilt[others.argmin(axis=1), span]
        right = _is_right(guess, truth[:, span])
        blind = _is_right(_commonest(people.values[people.known, span]), truth[count:, span])
        control = most_successful(Rate.of(right[:count]), Rate.of(blind))
        by_column[name] = InferenceRisk.of(Rate.of(right[count:]), control)
    worst = max(by_column, key=lambda name: (by_column[name].low, by_column[name].risk))
    risk = by_column[worst].risk
    return Inference(worst if risk else None, risk, by_column)


def _is_right(guess: Array, truth: Array) -> Array:
    """For one source column: a category's indicators, or a single number."""
    if truth.shape[1] > 1:
        return np.asarray(guess.argmax(axis=1) == truth.argmax(axis=1))
    return np.asarray(np.abs(guess - truth)[:, 0] <= CLOSE_ENOUGH)


def _commonest(values: Array) -> Array:
    """One guess for everyone, as a row."""
    if values.shape[1] > 1:
        return np.bincount(values.argmax(axis=1))[None]
    return blind_guess(values)[None]
