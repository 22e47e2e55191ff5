"""What a release's verdict, and the limits in its guide, mean for an analyst.

    python jobs/benchmarks/verdict.py TABLE.parquet ... [--epsilon E ...]

Each table is released at each epsilon. The trip's ARI is the mean, over linking.py's recipes on two
choices of columns, between a recipe fitted to the release and the same one fitted to the real
people. The guide's limits are tried on segments that random rules on one or two columns make.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from linking import Analyst
from sklearn.metrics import adjusted_rand_score

from ppdm_dask import Job, RiskTooHigh, release
from ppdm_dask.report.html import errors, smallest
from ppdm_dask.report.verdict import verdict

SEGMENTS = 100


def trip(people: pd.DataFrame, rows: pd.DataFrame) -> Iterator[float]:
    for seed in range(2):
        for recipe in Analyst(people, np.random.default_rng(seed)).recipes().values():
            try:
                yield adjusted_rand_score(recipe(people)(people), recipe(rows)(people))
            except ValueError, IndexError:  # The recipe needs more columns of numbers.
                continue


def limits_held(people: pd.DataFrame, rows: pd.DataFrame, noise: dict) -> Iterator[list[bool]]:
    """For each segment that the guide would trust: whether its size and a mean are within them."""
    rng, both = np.random.default_rng(0), pd.concat([people, rows], keys=["real", "drawn"])
    numbers = [name for name in people.select_dtypes("number") if people[name].nunique() > 2]
    for _ in range(SEGMENTS):
        is_in = pd.Series(True, both.index)
        for name in rng.choice(rows.columns, rng.integers(1, 3), replace=False):
            if name in numbers:
                sign = rng.choice([-1, 1])
                is_in &= sign * both[name] <= (sign * rows[name]).quantile(0.6 * rng.random() ** 2)
            else:
                is_in &= both[name].isin([rng.choice(rows[name].unique())])
        shares, name = is_in.groupby(level=0).mean(), rng.choice(numbers)
        if shares["drawn"] >= smallest(noise):
            limits = errors(shares["drawn"], noise)
            means = both[name].where(is_in).groupby(level=0).mean() / people[name].std()
            found = (abs(each["drawn"] - each["real"]) for each in (shares, means))
            yield [error <= limit for error, limit in zip(found, limits, strict=True)]


def measure(people: pd.DataFrame, epsilon: float, out: Path) -> dict:
    report = release(people, out, Job(person="none", epsilon=epsilon))
    rows, fidelity = pd.read_parquet(out), report.fidelity
    people = people[rows.columns]
    noise = json.loads((out / "_ppdm.json").read_text())["noise"]
    held = np.reshape(list(limits_held(people, rows, noise)), (-1, 2))
    return {
        "grade": verdict(report).grade,
        "trip's ARI": np.mean(list(trip(people, rows))),
        **{name: getattr(fidelity, name) for name in ("columns", "pairs", "subsets")},
        "segments": len(held),
        "sizes held": held[:, 0].sum(),
        "means held": held[:, 1].sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--epsilon", nargs="+", type=float, default=[0.1, 0.3, 1, 4])
    options, found = parser.parse_args(), {}
    for file in options.tables:
        for epsilon in options.epsilon:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    result = measure(pd.read_parquet(file), epsilon, Path(folder, "release"))
                except RiskTooHigh:
                    continue
            found[file.stem, epsilon] = result
    results = pd.DataFrame.from_dict(found, orient="index")
    print(results.round(3).to_string(), end="\n\n")
    by_grade = results.groupby("grade")["trip's ARI"].agg(["count", "min", "mean", "max"])
    print(by_grade.round(2).to_string(), end="\n\n")
    segments, sizes, means = results.iloc[:, -3:].sum()
    print(f"Of {segments} segments, {sizes / segments:.0%} of sizes and ", end="")
    print(f"{means / segments:.0%} of means are within the guide's limits.")


if __name__ == "__main__":
    main()
