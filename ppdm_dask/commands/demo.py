"""The commands that take two made-up lakes round the whole trip."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq

from ppdm_dask.commands.invented import customers, orders
from ppdm_dask.errors import InputError
from ppdm_dask.keys.ledger import SUFFIX

MARKER = ".ppdm-demo"
OUTPUTS = ("lake", "release", "labels", "linked")
ORDERS = ("orders", "orders-release", "orders-labels", "orders-linked")
KEYS = ("owner.key.json", "orders.key.json")
REPORTS = ("compare.html", "report.html", "report.json")


def prepare(folder: Path) -> list[tuple[str, list[str]]]:
    """Write the lakes, and return each command to run with a line on what it does."""
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not (is_free or (folder / MARKER).exists()):
        raise InputError(f"{folder} is not empty, and not an earlier demo. Choose a new folder.")
    lake, release, labels, linked = (str(folder / name) for name in OUTPUTS)
    events, of_events, their_labels, segments = (str(folder / name) for name in ORDERS)
    key, orders_key, compared, page, figures = (str(folder / name) for name in (*KEYS, *REPORTS))
    for name in (*OUTPUTS, *ORDERS, *(name + SUFFIX for name in KEYS)):
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in (*KEYS, *REPORTS):
        (folder / name).unlink(missing_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    pq.write_to_dataset(customers(), lake, partition_cols=["region"])
    pq.write_to_dataset(orders(), events)
    label = ["--label", "segment"]
    owner = ["--pseudonym", "customer_id", "--key", key, "--report", page, "--report", figures]
    return [
        ("See what the lake holds.", ["inspect", lake]),
        ("Weigh the methods.", ["compare", lake, *label, "--sample", "5000", "--report", compared]),
        ("Release it with the safe default.", ["release", lake, release, *label, *owner]),
        ("The analyst clusters the release.", ["cluster", release, labels, "--clusters", "4"]),
        ("The owner links the labels back.", ["link", lake, labels, linked, "--key", key]),
        (
            "A lake of orders becomes one row for each customer.",
            ["release", events, of_events, "--pseudonym", "customer_id", "--key", orders_key],
        ),
        ("The analyst clusters those.", ["cluster", of_events, their_labels, "--clusters", "4"]),
        (
            "Each customer gets a segment.",
            ["link", events, their_labels, segments, "--key", orders_key],
        ),
    ]
