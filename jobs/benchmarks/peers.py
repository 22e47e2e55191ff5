"""What a user would write instead of `ppdm release --method svd:rank=8+shear`.

    python peers.py lake FOLDER [--rows N] [--columns N] [--seed N]
    python peers.py {floor,polars,dask-ml,sklearn} SOURCE DEST

Each peer standardises, keeps rank 8, shears each row and writes float32 Parquet. None of them
shuffles rows, measures anything or audits the result. `floor` only reads and writes the same bytes.
Time them as whole processes. Needs numpy, pyarrow, polars, scikit-learn, dask[dataframe], dask-ml.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

RANK = 8
FILE_ROWS = 500_000


def shear(rows: int) -> np.ndarray:
    return 1 + np.random.default_rng().uniform(2.5, 3.5, (rows, 1))


def lake(folder: Path, rows: int, columns: int, seed: int) -> None:
    """Six correlated clusters; every fourth column is an integer, and scales differ 10,000-fold."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 1.5, (6, columns))
    mixing = rng.normal(size=(columns, columns)) / np.sqrt(columns)
    scales = 10 ** rng.uniform(0, 4, columns)
    folder.mkdir(parents=True)
    for index, start in enumerate(range(0, rows, FILE_ROWS)):
        shape = (min(FILE_ROWS, rows - start), columns)
        spread = rng.standard_normal(shape) @ mixing + 0.3 * rng.standard_normal(shape)
        values = (centres[rng.integers(6, size=shape[0])] + spread + 3) * scales
        table = {
            f"x{j}": column.round(2) if j % 4 else column.round().astype(np.int64)
            for j, column in enumerate(values.T)
        }
        pq.write_table(pa.table(table), folder / f"part-{index:05d}.parquet")


def floor(source: Path, dest: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def copy(path: Path) -> None:
        table = pq.ParquetFile(path).read(use_threads=False)
        schema = pa.schema((name, pa.float32()) for name in table.column_names)
        pq.write_table(table.cast(schema, safe=False), dest / path.name, use_dictionary=False)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(copy, source.glob("*.parquet")))


def polars(source: Path, dest: Path) -> None:
    import polars as pl

    values = pl.read_parquet(source / "*.parquet").to_numpy(writable=True)
    values -= values.mean(axis=0)
    gram = values.T @ values
    scale = np.sqrt(gram.diagonal() / len(values))
    basis = np.linalg.eigh(gram / np.outer(scale, scale))[1][:, -RANK:]
    released = ((basis @ basis.T / scale) @ values.T).astype(np.float32)
    released *= shear(len(values)).T.astype(np.float32)
    frame = pl.DataFrame({f"x{j}": column for j, column in enumerate(released)})
    frame.write_parquet(dest / "part.parquet", compression="snappy")


def dask_ml(source: Path, dest: Path) -> None:
    import dask.array as da
    import dask.dataframe as dd
    from dask_ml.preprocessing import StandardScaler
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    frame = dd.read_parquet(source)
    values = StandardScaler().fit_transform(frame).to_dask_array(lengths=True)
    basis = da.linalg.svd(values)[2][:RANK].compute().T
    released = (values @ (basis @ basis.T)).map_blocks(
        lambda block: (block * shear(len(block))).astype(np.float32), dtype=np.float32
    )
    dd.from_dask_array(released, columns=list(frame.columns)).to_parquet(dest, write_index=False)


def sklearn(source: Path, dest: Path) -> None:
    import pandas as pd
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import StandardScaler

    frame = pd.read_parquet(source)
    pca = PCA(RANK)
    released = pca.inverse_transform(pca.fit_transform(StandardScaler().fit_transform(frame)))
    released *= shear(len(released))
    pd.DataFrame(released.astype(np.float32), columns=frame.columns).to_parquet(
        dest / "part.parquet"
    )


PEERS = {"floor": floor, "polars": polars, "dask-ml": dask_ml, "sklearn": sklearn}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["lake", *PEERS])
    parser.add_argument("source", type=Path)
    parser.add_argument("dest", type=Path, nargs="?")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--columns", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.what == "lake":
        lake(args.source, args.rows, args.columns, args.seed)
    else:
        args.dest.mkdir(parents=True)
        PEERS[args.what](args.source, args.dest)


if __name__ == "__main__":
    main()
