"""What the default method costs in clustering quality, beside MDAV at the same group size.

python jobs/utility.py FOLDER_OF_PARQUET_TABLES
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from mdav import excess_cost, mdav
from ppdm_dask.key import Key

from ppdm_dask import Job, release
from ppdm_dask.location import Location


def encoded_and_released(table: Path) -> tuple[np.ndarray, np.ndarray]:
    """A default release's rows, in the source's order, which only the key can give."""
    with tempfile.TemporaryDirectory() as folder:
        release(table, f"{folder}/out", Job(key=f"{folder}/key.json"))
        key = Key.read(Location.parse(f"{folder}/key.json"))
    encoded = key.encoding.encode(pq.read_table(table))
    # Rounded, so that a group's rows are identical, as they are in the files.
    return encoded, key.chain.apply(encoded, None).round(9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    costs = {}
    for table in sorted(parser.parse_args().folder.glob("*.parquet")):
        original, released = encoded_and_released(table)
        baseline = mdav(np.ascontiguousarray(original), 20)
        costs[table.stem] = [excess_cost(original, released), excess_cost(original, baseline)]
    frame = pd.DataFrame(costs, index=["ppdm", "MDAV"]).T
    frame.loc["mean"] = frame.mean()
    print(frame.map("{:.1%}".format))
    print(f"ppdm / MDAV: {frame['ppdm']['mean'] / frame['MDAV']['mean']:.2f}")


if __name__ == "__main__":
    main()
