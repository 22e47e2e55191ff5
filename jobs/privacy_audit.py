"""An empirical lower bound on the epsilon of the default release.

    python jobs/privacy_audit.py                  # The bound must stay under the claim.
    python jobs/privacy_audit.py --cut-noise 100  # A broken build, which must be caught.

Each scenario releases a table many times with one worst-case person, and as often without them,
with new secrets each time. An attacker sees DEST and the noisy answers behind it, which the proof
covers too. It learns from half of the runs how to tell the two tables apart, and is scored on the
other half. Differential privacy caps any such test at TPR <= e^epsilon FPR + delta, so
Clopper-Pearson limits on its two rates give a lower bound on epsilon (Jagielski, Ullman and Oprea,
2020). The status is 1 if a bound is over the claim.
"""

import argparse
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike
from scipy.stats import beta
from sklearn.linear_model import LogisticRegression

from ppdm_dask import Job, RiskTooHigh, release
from ppdm_dask.commands.judging import Judgement
from ppdm_dask.privacy.accountant import Accountant
from ppdm_dask.summary import Array

EPSILON, DELTA = 1.0, 1e-6  # The defaults' claim.
ERROR = 0.05  # The chance that any scenario's bound is too high.
PEOPLE = 520
MOST_FIGURES = 40  # That the attacker's test weighs.
MANY_ROWS = 50_000  # They show the model's shares, with little noise from drawing.
TRAITS = ["plan", "region", "device", "channel"]


class Neighbours(NamedTuple):
    others: pd.DataFrame
    person: pd.DataFrame
    rows: int | None = MANY_ROWS  # None leaves the noisy count of people to be seen.


def crowd(**columns: ArrayLike) -> pd.DataFrame:
    """Few people and mostly categories, which is where one person shows most.

    A small table spends the largest part of its budget on its categories' shares.
    """
    rng = np.random.default_rng(0)
    traits = {
        name: rng.permutation(np.repeat(["minor", "major"], [160, PEOPLE - 160])) for name in TRAITS
    }
    return pd.DataFrame({"customer_id": np.arange(PEOPLE), **traits, **columns})


def target(rows: int = 1, **columns: Any) -> pd.DataFrame:
    """Someone who is in every minority."""
    person = {"customer_id": PEOPLE, **dict.fromkeys(TRAITS, "minor"), **columns}
    return pd.DataFrame(person, index=range(rows))


def an_outlier() -> Neighbours:
    return Neighbours(crowd(score=np.linspace(-3, 3, PEOPLE)), target(score=1e9))


def a_lone_category() -> Neighbours:
    """Others have rare jobs too, so that the pool which this one joins is in the release."""
    jobs = [f"job {i // 4}" if i < 160 else "clerk" for i in range(PEOPLE)]
    return Neighbours(crowd(job=jobs), target(job="astronaut"))


def a_thousand_rows() -> Neighbours:
    others = crowd()
    orders = others.loc[others.index.repeat(2)].assign(amount=np.linspace(1, 7, 2 * PEOPLE))
    return Neighbours(orders, target(1_000, amount=np.linspace(1e3, 1e6, 1_000)), rows=None)


SCENARIOS: dict[str, Callable[[], Neighbours]] = {
    "an outlier": an_outlier,
    "a lone category": a_lone_category,
    "a thousand rows": a_thousand_rows,
}


def observe(source: Path, rows: int | None, cut: float) -> dict[str, float]:
    """Makes one release, with its noise divided by `cut`, and gives the attacker's figures."""
    honest, seen = Accountant.gaussian, {}

    def gaussian(self: Accountant, name: str, statistic: ArrayLike, *cost: float) -> Array:
        answer = honest(self, name, statistic, *cost)
        answer = np.asarray(answer - (answer - statistic) * (1 - 1 / cut))
        # A count under a threshold is no secret here, as nobody lifts a value to 20 people.
        for cell, figure in enumerate(answer.flat):
            seen.setdefault(f"answer {name} {cell}", figure)
        return answer

    with TemporaryDirectory() as folder, patch.object(Accountant, "gaussian", gaussian):
        dest = Path(folder, "release")
        try:
            release(source, dest, Job(person="customer_id", rows=rows))
        except RiskTooHigh:
            return seen
        return seen | figures_of(pq.read_table(dest))


def figures_of(table: pa.Table) -> dict[str, float]:
    seen = {"has rows": 1.0, "rows": len(table)}
    for name, column in zip(table.column_names, table.columns, strict=True):
        seen[f"has {name} of {column.type}"] = 1
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            values = pd.Series(column.to_numpy())
            seen |= {f"mean {name}": values.mean(), f"highest {name}": values.max()}
        else:
            for value, count in map(dict.values, column.value_counts().to_pylist()):
                seen |= {f"has {name}={value}": 1, f"share {name}={value}": count / len(table)}
    return seen


def limits(hits: Array, false_alarms: Array, runs: int, error: float) -> tuple[Array, Array]:
    """The least TPR and the greatest FPR, each wrong with a chance of at most `error` / 2."""
    least = np.nan_to_num(beta.ppf(error / 2, hits, runs - hits + 1), nan=0)
    most = np.nan_to_num(beta.ppf(1 - error / 2, false_alarms + 1, runs - false_alarms), nan=1)
    return least, most


def lower_bound(hits: Array, false_alarms: Array, runs: int, error: float) -> Array:
    least, most = limits(hits, false_alarms, runs, error)
    return np.asarray(np.log(np.maximum((least - DELTA) / most, 1e-9)))


def attack(seen: pd.DataFrame, is_in: Array, error: float) -> tuple[float, int, int]:
    """The bound, with the hits and false alarms behind it. Runs alternate between the tables."""
    learning = np.arange(len(seen)) < len(seen) // 2
    runs = len(seen) // 4  # Of each table, in each half.
    figures = seen.fillna(dict.fromkeys(seen.filter(regex="^has "), 0))
    low, middle, high = (figures[learning].quantile(part) for part in (0.16, 0.5, 0.84))
    # Clipped, or the rare wild scale would fill the tail in which the test is made.
    figures = ((figures - middle) * 2 / (high - low).replace(0, 2)).clip(-3, 3).fillna(0)
    gaps = figures[learning & is_in].mean() - figures[learning & ~is_in].mean()
    figures = figures[gaps.abs().nlargest(MOST_FIGURES).index]
    model = LogisticRegression(alpha=100)
    scores = model.fit(figures[learning], is_in[learning]).decision_function(figures)

    # A test says "in" above a threshold, or "out" below one.
    chosen = []
    for signed, is_positive in ((scores, is_in), (-scores, ~is_in)):
        thresholds = np.quantile(signed[learning], np.linspace(0.5, 0.95, 46))
        says = signed > thresholds[:, None]
        right, wrong = says & is_positive, says & ~is_positive
        # A stricter error level keeps the choice away from a lucky tail.
        hoped = lower_bound(right[:, learning].sum(1), wrong[:, learning].sum(1), runs, error / 10)
        best = hoped.argmax()
        chosen.append((hoped[best], right[best, ~learning].sum(), wrong[best, ~learning].sum()))
    _, hits, false_alarms = max(chosen, key=lambda test: test[0])
    return max(float(lower_bound(hits, false_alarms, runs, error)), 0), hits, false_alarms


def audit(scenario: Neighbours, runs: int, cut: float, error: float) -> tuple[float, int, int]:
    others, person, rows = scenario
    with TemporaryDirectory() as folder:
        without, with_them = Path(folder, "without.parquet"), Path(folder, "with.parquet")
        others.to_parquet(without, index=False)
        pd.concat([others, person]).to_parquet(with_them, index=False)
        is_in = np.arange(runs) % 2 == 1
        seen = pd.DataFrame([observe(with_them if each else without, rows, cut) for each in is_in])
    return attack(seen, is_in, error)


def unjudged(*_: Any) -> Any:
    """In place of clustering both tables for the owner's report, which takes most of the time."""
    return nullcontext(SimpleNamespace(result=lambda: Judgement(None, None, None)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=1_600, help="releases for each scenario")
    parser.add_argument("--cut-noise", type=float, default=1, help="break the accountant")
    parser.add_argument("--person", choices=SCENARIOS, help="only this scenario")
    options = parser.parse_args()
    if options.runs < 80 or options.runs % 4:
        parser.error("--runs should be a multiple of 4, and 80 or more: fewer can refute nothing")
    names = [options.person] if options.person else list(SCENARIOS)

    print(f"| Person | Hits of {options.runs // 4} | False alarms | ε is at least |")
    print("|---|---|---|---|")
    bounds = []
    with patch("ppdm_dask.commands.judging.Judge.meanwhile", unjudged):
        for name in names:
            bound, hits, false_alarms = audit(
                SCENARIOS[name](), options.runs, options.cut_noise, ERROR / len(names)
            )
            print(f"| {name} | {hits} | {false_alarms} | {bound:.2f} |", flush=True)
            bounds.append(bound)
    is_broken = max(bounds) > EPSILON
    verdict = "is refuted" if is_broken else "stands"
    print(
        f"\nThe claim of ε = {EPSILON:g} {verdict}, with {1 - ERROR:.0%} confidence in the bounds."
    )
    return int(is_broken)


if __name__ == "__main__":
    sys.exit(main())
