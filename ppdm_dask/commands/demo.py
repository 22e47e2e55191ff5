"""A sample lake of made-up customers, and the commands that take it round the whole trip."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ppdm_dask.errors import InputError

MARKER = ".ppdm-demo"
OUTPUTS = ("lake", "release", "labels", "linked")
FILES = ("owner.key.json", "compare.html", "report.html", "report.json")
ROWS = 20_000

# Each segment's share, then its typical age, income, balance and visits, and its favourite plan.
SEGMENTS = {
    "student": (0.20, 22, 14_000, 900, 26, "basic"),
    "professional": (0.30, 36, 74_000, 9_000, 18, "premium"),
    "family": (0.32, 46, 52_000, 21_000, 9, "shared"),
    "retired": (0.18, 70, 29_000, 48_000, 4, "basic"),
}


def prepare(folder: Path) -> list[tuple[str, list[str]]]:
    """Write the lake, and return each command to run with a line on what it does."""
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not (is_free or (folder / MARKER).exists()):
        raise InputError(f"{folder} is not empty, and not an earlier demo. Choose a new folder.")
    lake, release, labels, linked = (str(folder / name) for name in OUTPUTS)
    key, compared, page, figures = (str(folder / name) for name in FILES)
    for name in OUTPUTS:
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in FILES:
        (folder / name).unlink(missing_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    pq.write_to_dataset(customers(), lake, partition_cols=["region"])
    label = ["--label", "segment"]
    owner = ["--pseudonym", "customer_id", "--key", key, "--report", page, "--report", figures]
    return [
        ("See what the lake holds.", ["inspect", lake]),
        ("Weigh the methods.", ["compare", lake, *label, "--sample", "5000", "--report", compared]),
        ("Release it with the safe default.", ["release", lake, release, *label, *owner]),
        ("The analyst clusters the release.", ["cluster", release, labels, "--clusters", "4"]),
        ("The owner links the labels back.", ["link", lake, labels, linked, "--key", key]),
    ]


def customers(rows: int = ROWS) -> pa.Table:
    rng = np.random.default_rng(0)
    share, age, income, balance, visits, plan = map(np.array, zip(*SEGMENTS.values(), strict=True))
    segment = rng.choice(len(SEGMENTS), rows, p=share)
    any_plan = rng.choice(np.unique(plan), rows)
    return pa.table(
        {
            "customer_id": [f"C{number:06d}" for number in rng.permutation(rows)],
            "email": [f"{number:x}@example.com" for number in rng.integers(2**40, size=rows)],
            "age": rng.normal(age[segment], age[segment] / 10).round().clip(18).astype(int),
            "income": pa.array(
                rng.lognormal(np.log(income[segment]), 0.18).round(-1), mask=rng.random(rows) < 0.03
            ),
            "balance": rng.lognormal(np.log(balance[segment]), 0.25).round(2),
            "visits": rng.poisson(visits[segment]),
            "plan": pa.array(
                np.where(rng.random(rows) < 0.85, plan[segment], any_plan),
                mask=rng.random(rows) < 0.01,
            ),
            "region": rng.choice(["north", "south", "east", "west"], rows),
            "segment": np.array(list(SEGMENTS))[segment],
        }
    )
