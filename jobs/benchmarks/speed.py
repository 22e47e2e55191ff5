"""Time ppdm beside the scripts that a user would write instead. Linux only.

    pip install ".[benchmark]"
    python jobs/benchmarks/speed.py SCRATCH [SECTION ...] [--rows N] [--repeat N] [--seed N]

Commands run as whole processes, in turn, and every output is checked. Compare ratios within one
run, and not seconds between machines. `--beside` names another installed `ppdm`, such as an earlier
version, that makes each plain release too. The `scale` section needs 15 GB of disk.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import event_peers
import numpy as np
import peers
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from ppdm_dask.measures import adjusted_rand_index

BIN = Path(sys.executable).parent
HYBRID = ["--method", "svd:rank=8+shear", "--max-risk", "1"]
GROUPS = ["--method", "microaggregate+rotate"]
COLUMNS = 18
STEPS = ["fuzzy", "shear", "svd", "pca", "lu", "rotate", "project", "noise"]


@dataclass
class Case:
    name: str
    command: list[object]
    check: Callable[[], None]

    @property
    def is_plain(self) -> bool:
        """Whether it is a release that any version could make."""
        words = set(map(str, self.command))
        return "release" in words and words.isdisjoint(["--rows", "--key", "--scheduler"])


class Bench:
    def __init__(self, folder: Path, rows: int, repeat: int, seed: int, beside: str | None) -> None:
        self.folder, self.out = folder, folder / "out"
        self.rows, self.repeat, self.seed, self.beside = rows, repeat, seed, beside

    def lake(self, name: str, write: Callable[[Path], None]) -> Path:
        folder = self.folder / name
        if not (folder / "_SUCCESS").exists():
            shutil.rmtree(folder, ignore_errors=True)
            write(folder)
            (folder / "_SUCCESS").touch()
        return folder

    def numbers(self, rows: int, columns: int = COLUMNS) -> Path:
        return self.lake(
            f"numbers-{rows}x{columns}", lambda at: peers.lake(at, rows, columns, self.seed)
        )

    def peer(self, name: str, lake: Path) -> Case:
        command = [sys.executable, peers.__file__, name, lake, self.out]
        return Case(name, command, lambda: self.check(lake, hybrid=name != "floor"))

    def release(self, name: str, lake: Path, *options: object) -> Case:
        hybrid, grouped = HYBRID[1] in options, GROUPS[1] in options
        command = [BIN / "ppdm", "release", lake, self.out, *options]
        if "user_id" not in ds.dataset(lake).schema.names:
            command += ["--person", "none"]
        rows = options[options.index("--rows") + 1] if "--rows" in options else None
        return Case(name, command, lambda: self.check(lake, hybrid, grouped, rows))

    def check(
        self, lake: Path, hybrid: bool = False, grouped: bool = False, rows: Any = None
    ) -> None:
        output = ds.dataset(self.out)
        rows = rows or ds.dataset(lake).count_rows()
        is_drawn = (self.out / "_ppdm.json").exists()
        is_drawn = is_drawn and "privacy" in json.loads((self.out / "_ppdm.json").read_text())
        assert abs(output.count_rows() - rows) <= 0.03 * rows * is_drawn  # A noisy count.
        floats = [field.name for field in output.schema if pa.types.is_floating(field.type)]
        if hybrid:
            values = np.linalg.svd(output.head(20_000, floats).to_pandas(), compute_uv=False)
            assert (values > 1e-5 * values[0]).sum() == 8, "the rank should be 8"
        if grouped:
            counts = output.to_table(floats[:2]).group_by(floats[:2]).aggregate([([], "count_all")])
            assert counts["count_all"].to_numpy().min() >= 20, "every row should be shared by 20"

    def race(self, title: str, cases: list[Case]) -> dict[str, float]:
        """Each case's median time. It prints that, its ratio to the first, CPU time and memory."""
        cases = [*cases, *(self.other(case) for case in cases if self.beside and case.is_plain)]
        runs: dict[str, list[tuple[float, float, float]]] = {case.name: [] for case in cases}
        for _ in range(self.repeat):
            for case in cases:
                shutil.rmtree(self.out, ignore_errors=True)
                os.sync()
                warm(case.command)
                runs[case.name].append(timed(case.command))
                case.check()
        print(f"\n{title:<51} seconds   ratio  peak GB     CPU")
        medians = {name: statistics.median(r[0] for r in each) for name, each in runs.items()}
        for name, seconds in medians.items():
            ratio, peak = seconds / medians[cases[0].name], max(r[1] for r in runs[name])
            cpu = statistics.median(r[2] for r in runs[name])
            print(f"  {name:<50}{seconds:7.2f}{ratio:8.2f}{peak:9.2f}{cpu:8.1f}", flush=True)
        return medians

    def other(self, case: Case) -> Case:
        return Case(f"{case.name}, beside", [self.beside, *case.command[1:]], case.check)


def against_targets(seconds: dict[str, float], targets: dict[str, float], *peers: str) -> None:
    """Prints the fastest peer's time over ours, beside the least that we aim for."""
    peer = min(peers, key=seconds.__getitem__)
    for name, target in targets.items():
        ratio = seconds[peer] / seconds[name]
        print(f"  {peer} / {name}: {ratio:.2f}. {verdict(ratio, target)}", flush=True)


def verdict(ratio: float, target: float) -> str:
    return f"{'Meets' if ratio >= target else 'MISSES'} {target:g}."


def warm(command: list[object]) -> None:
    """Every case finds its input in the page cache."""
    folders = [part for part in command if isinstance(part, Path) and part.is_dir()]
    for file in (file for folder in folders for file in folder.glob("*.parquet")):
        with file.open("rb") as source, open(os.devnull, "wb") as nowhere:
            shutil.copyfileobj(source, nowhere, 2**20)


def timed(command: list[object]) -> tuple[float, float, float]:
    """Seconds, peak gigabytes and CPU seconds. A child's peak starts at its parent's."""
    parent = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(time.perf_counter() - start, used.ru_maxrss, used.ru_utime + used.ru_stime)"
    )
    result = subprocess.run([sys.executable, "-c", parent, *map(str, command)], capture_output=True)
    if result.returncode:
        raise SystemExit(result.stderr.decode())
    seconds, kilobytes, cpu = map(float, result.stdout.split())
    return seconds, kilobytes * 1024 / 1e9, cpu


@contextmanager
def two_workers(folder: Path) -> Iterator[str]:
    address, quiet = (
        "tcp://127.0.0.1:18786",
        ["--dashboard-address", "127.0.0.1:0", "--no-dashboard"],
    )
    worker = ["worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny"]
    commands = [["scheduler", "--host", address], worker, worker]
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "DASK_TEMPORARY_DIRECTORY": str(folder)}
    processes = [
        subprocess.Popen([BIN / "dask", *command, *quiet], stderr=subprocess.DEVNULL, env=env)
        for command in commands
    ]
    try:
        from distributed import Client

        with Client(address, timeout=60) as client:
            client.wait_for_workers(2)
        yield address
        statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in processes]
        peaks = [int(re.findall(r"VmHWM:\s+(\d+)", text)[0]) * 1024 / 1e9 for text in statuses]
        print(f"  Peak GB: scheduler {peaks[0]:.2f}, workers {peaks[1]:.2f} and {peaks[2]:.2f}")
    finally:
        for process in processes:
            process.kill()  # Asked nicely, a worker whose scheduler is gone may never close.
            process.wait()


def against_peers(bench: Bench) -> None:
    lake = bench.numbers(bench.rows)
    cases = [
        bench.release("ppdm, the default", lake),
        bench.release("ppdm --rows 1000000", lake, "--rows", 1_000_000),
        bench.release("ppdm svd:rank=8+shear", lake, *HYBRID),
    ]
    targets = {case.name: target for case, target in zip(cases, (2, 3, 1), strict=True)}
    cases += [bench.peer(name, lake) for name in ("polars", "floor")]
    seconds = bench.race(f"{bench.rows:,} rows of {COLUMNS} columns", cases)
    against_targets(seconds, targets, "polars")


def libraries(bench: Bench) -> None:
    lake = bench.numbers(bench.rows)
    cases = [bench.release("ppdm svd:rank=8+shear", lake, *HYBRID)]
    cases += [bench.peer(name, lake) for name in ("dask-ml", "sklearn")]
    seconds = bench.race(f"{bench.rows:,} rows of {COLUMNS} columns", cases)
    against_targets(seconds, {cases[0].name: 3}, "dask-ml")


def events(bench: Bench) -> None:
    rows, people = 3 * bench.rows, 3 * bench.rows // 20
    lake = bench.lake(f"orders-{rows}", lambda at: event_peers.lake(at, rows, people, bench.seed))
    key, labels = prepare_labels(bench, lake, "customer_id")

    def one_row_each() -> None:
        assert abs(ds.dataset(bench.out).count_rows() - people) < 0.03 * people

    def in_their_segments() -> None:
        one_row_each()
        linked = pq.read_table(bench.out).to_pandas()
        truth = event_peers.segment_of(linked["customer_id"])
        assert adjusted_rand_index(truth, linked["cluster"]) >= 0.95

    cases = [
        Case("ppdm, the default", [BIN / "ppdm", "release", lake, bench.out], one_row_each),
        Case(
            "ppdm link",
            [BIN / "ppdm", "link", lake, labels, bench.out, "--key", key],
            in_their_segments,
        ),
        *(
            Case(name, [sys.executable, event_peers.__file__, name, lake, bench.out], one_row_each)
            for name in ("polars", "duckdb")
        ),
    ]
    seconds = bench.race(f"{rows:,} orders of {people:,} customers", cases)
    against_targets(seconds, {cases[0].name: 2}, "polars", "duckdb")


def prepare_labels(bench: Bench, lake: Path, person: str, *options: object) -> tuple[Path, Path]:
    """A new key, and labels for its first release, which is left at `released`."""
    key, released, labels = (bench.folder / name for name in ("key.json", "released", "labels"))
    key.unlink(missing_ok=True)
    shutil.rmtree(f"{key}.ledger", ignore_errors=True)
    timed(
        [
            BIN / "ppdm",
            "release",
            lake,
            released,
            "--pseudonym",
            person,
            "--key",
            key,
            "--overwrite",
            *options,
        ]
    )
    timed([BIN / "ppdm", "cluster", released, labels, "--clusters", 4, "--overwrite"])
    return key, labels


def steps(bench: Bench) -> None:
    lake = bench.numbers(bench.rows)
    cases = [bench.release("svd:rank=8+shear", lake, *HYBRID), bench.release("the default", lake)]
    cases += [bench.release(GROUPS[1], lake, *GROUPS)]
    cases += [bench.release(step, lake, "--method", step, "--max-risk", "1") for step in STEPS]
    bench.race("Each method", cases)


def distributed(bench: Bench) -> None:
    lake = bench.numbers(bench.rows)
    with two_workers(bench.folder) as address:
        for title, options in (("svd:rank=8+shear", HYBRID), ("The default", [])):
            remote = bench.release("two workers", lake, *options, "--scheduler", address)
            bench.race(title, [bench.release("local threads", lake, *options), remote])


def scale(bench: Bench) -> None:
    lake = bench.numbers(bench.rows)

    def ten_times(folder: Path) -> None:
        folder.mkdir()
        for copy in range(10):
            for file in lake.glob("*.parquet"):
                os.link(file, folder / f"{copy}-{file.name}")

    lakes = {"the lake": lake, "ten times the rows": bench.lake(f"ten-{bench.rows}", ten_times)}
    for title, options in (("svd:rank=8+shear", HYBRID), ("The default", [])):
        bench.race(title, [bench.release(name, at, *options) for name, at in lakes.items()])


def small(bench: Bench) -> None:
    lake = bench.numbers(30_000)
    cases = [
        bench.release("ppdm svd:rank=8+shear", lake, *HYBRID),
        bench.release("ppdm, the default", lake),
    ]
    cases += [bench.peer(name, lake) for name in ("polars", "sklearn")]
    cases.append(Case("ppdm --help", [BIN / "ppdm", "--help"], lambda: None))
    bench.race(f"30,000 rows of {COLUMNS} columns", cases)


def write_people(folder: Path, rows: int, files: int, texts: int, dates: int = 0) -> None:
    """An id, eight numbers and, with a tenth null, dates and texts of 3 to 3,000 values."""
    folder.mkdir()
    rng, size = np.random.default_rng(1), rows // files
    for index in range(files):
        kind = rng.integers(4, size=size)
        columns = {"user_id": pa.array(np.arange(size) + index * size).cast(pa.string())}
        columns |= {f"x{j}": rng.normal(kind * (j % 3), 1).round(2) for j in range(8)}
        for j, count in enumerate(np.geomspace(3, 3_000, texts).astype(int)):
            words = pa.array([f"value {number}" for number in range(count)])
            places = (rng.zipf(1.5, size) + kind) % count
            columns[f"t{j}"] = words.take(pa.array(places, mask=rng.random(size) < 0.1))
        for j in range(dates):
            days = (18_000 + 200 * kind + rng.integers(900, size=size)).astype("M8[D]")
            columns[f"d{j}"] = pa.array(days, mask=rng.random(size) < 0.1)
        pq.write_table(pa.table(columns), folder / f"part-{index:05d}.parquet")


def commands(bench: Bench) -> None:
    rows = bench.rows // 4
    lake = bench.lake(f"people-{rows}", lambda at: write_people(at, rows, 10, 1))
    released = bench.folder / "released"

    def writing(name: str, like: Path, *arguments: object) -> Case:
        return Case(name, [BIN / "ppdm", *arguments], lambda: bench.check(like))

    for title, method in (("The default", []), (GROUPS[1], GROUPS)):
        key, labels = prepare_labels(bench, lake, "user_id", *method)
        clustering = ["cluster", released, bench.out, "--clusters", 4, "--algorithm"]
        cases = [
            bench.release("release", lake, *method),
            bench.release("release --pseudonym, with its key", lake, *method, "--key", key),
            bench.release("release --keep", lake, *method, "--keep", "t0"),
            writing("link", lake, "link", lake, labels, bench.out, "--key", key),
            Case("inspect", [BIN / "ppdm", "inspect", lake, *method], lambda: None),
        ]
        if method:
            cases.append(bench.release("release --exact-ranks", lake, *method, "--exact-ranks"))
        else:
            cases.append(Case("compare, 12 methods", [BIN / "ppdm", "compare", lake], lambda: None))
            for name in ("kmeans", "em", "agglomerative"):
                cases.append(writing(f"cluster, {name}", released, *clustering, name))
        bench.race(f"{title}: {rows:,} rows, an id, 8 numbers, a category", cases)


def sources(bench: Bench) -> None:
    import deltalake
    from pyarrow import csv
    from pyiceberg.catalog.sql import SqlCatalog

    rows = bench.rows // 4
    lake = bench.lake(f"people-{rows}", lambda at: write_people(at, rows, 10, 1))

    def as_csv(folder: Path) -> None:
        folder.mkdir()
        for file in lake.glob("*.parquet"):
            csv.write_csv(pq.read_table(file), folder / f"{file.stem}.csv")

    def as_delta(folder: Path) -> None:
        for file in lake.glob("*.parquet"):
            deltalake.write_deltalake(folder, pq.read_table(file), mode="append")

    def as_iceberg(folder: Path) -> None:
        folder.mkdir()
        catalog = SqlCatalog(
            "bench", uri=f"sqlite:///{folder}/catalog.db", warehouse=folder.as_uri()
        )
        catalog.create_namespace("lake")
        table = catalog.create_table("lake.people", ds.dataset(lake).schema)
        for file in lake.glob("*.parquet"):
            table.append(pq.read_table(file))

    found = {
        "Parquet": lake,
        "Delta": bench.lake(f"delta-{rows}", as_delta),
        "Iceberg": max(bench.lake(f"iceberg-{rows}", as_iceberg).rglob("*.metadata.json")),
        "CSV": bench.lake(f"csv-{rows}", as_csv),
    }
    cases = [
        Case(name, [BIN / "ppdm", "release", at, bench.out], lambda: bench.check(lake))
        for name, at in found.items()
    ]
    bench.race(f"The default: {rows:,} rows, from each source", cases)


def write_survey(folder: Path) -> None:
    """40,000 answers to 62 questions, each of which has from 2 to 60 texts to choose from."""
    folder.mkdir()
    rng, columns = np.random.default_rng(1), {}
    kind = rng.integers(4, size=40_000)
    for j, count in enumerate(np.geomspace(2, 60, 62).astype(int)):
        words = pa.array([f"answer {number}" for number in range(count)])
        columns[f"q{j}"] = words.take((rng.zipf(1.3, len(kind)) + kind * j) % count)
    pq.write_table(pa.table(columns), folder / "survey.parquet")


def against_polars(bench: Bench, title: str, lake: Path) -> dict[str, float]:
    cases = [
        bench.release("ppdm, the default", lake),
        bench.release("ppdm svd:rank=8+shear", lake, *HYBRID),
    ]
    return bench.race(title, [*cases, bench.peer("polars", lake), bench.peer("floor", lake)])


def wide(bench: Bench) -> None:
    rows = bench.rows // 45
    seconds = against_polars(bench, f"{rows:,} rows of 300 columns", bench.numbers(rows, 300))
    against_targets(seconds, {"ppdm, the default": 0.9}, "polars")


def shapes(bench: Bench) -> None:
    def one_row_group(folder: Path) -> None:
        folder.mkdir()
        table = ds.dataset(bench.numbers(bench.rows)).to_table()
        pq.write_table(
            table, folder / "all.parquet", row_group_size=len(table), use_dictionary=False
        )

    rows = bench.rows
    against_polars(bench, "one row group", bench.lake(f"one-group-{rows}", one_row_group))
    mixed = {
        "a survey of 62 text columns": bench.lake("survey", write_survey),
        "8 texts and 2 dates, with nulls": bench.lake(
            f"text-{rows}", lambda at: write_people(at, rows // 4, 10, 8, 2)
        ),
        "20,000 files": bench.lake("tiny", lambda at: write_people(at, 1_000_000, 20_000, 1)),
        "unique text, as private": bench.lake(
            f"ids-{rows}", lambda at: write_people(at, rows // 2, 2, 0)
        ),
    }
    for title, lake in mixed.items():
        options = ["--private", "user_id,x1,x2"] if "unique" in title else []
        options += ["--person", "none"] * bool(options)
        cases = [bench.release("ppdm, the default", lake, *options)]
        bench.race(
            title,
            [
                *cases,
                bench.release(
                    "ppdm svd+shear", lake, *options, "--method", "svd+shear", "--max-risk", "1"
                ),
            ],
        )


def overhead(bench: Bench) -> None:
    """Passes that do next to nothing, over as many partitions as 1 and 10 billion rows make."""
    import pyarrow as pa

    from ppdm_dask.engine import connect
    from ppdm_dask.engine.bags import bag_of
    from ppdm_dask.engine.buckets import deal

    def timed(run: Callable[..., int], *arguments: Any, expected: int) -> str:
        start = time.perf_counter()
        assert run("Nothing", *arguments) == expected
        return f"{time.perf_counter() - start:12.1f}"

    titles = ("pass (s)", "empty shuffle (s)", "a row a bucket (s)")
    print("\npartitions  buckets", *(f"{title:>22}" for title in titles))
    with two_workers(bench.folder) as address, connect(address) as runner:
        for count in (2_000, 20_000):
            items, buckets = range(count), count // 8
            figures = [timed(runner.reduce, abs, items, expected=sum(items))]
            for rows in (np.arange(0), np.arange(buckets))[: 2 if count == 2_000 else 1]:
                figures.append(
                    timed(
                        lambda *call: runner.shuffle(*call) or 0,
                        bag_of(items).map(
                            lambda _, rows=rows, n=buckets: deal(pa.table({"n": rows}), rows, n)
                        ),
                        lambda _, tables: sum(map(len, tables)),
                        buckets,
                        expected=count * len(rows),
                    )
                )
            print(f"{count:10,}{buckets:9,}", *(f"{each:>22}" for each in figures), flush=True)


SECTIONS = {
    "peers": against_peers,
    **{
        f.__name__: f
        for f in (
            libraries,
            events,
            wide,
            steps,
            distributed,
            small,
            commands,
            sources,
            shapes,
            overhead,
            scale,
        )
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="SCRATCH")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--rows", type=int, default=18_000_000)
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0, help="of the numbers and the orders")
    parser.add_argument("--beside", metavar="PPDM", help="another ppdm command to time")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {min(unknown)}: choose from {', '.join(SECTIONS)}")
    folder = arguments.folder.absolute() / f"ppdm-benchmark-{arguments.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(folder, arguments.rows, arguments.repeat, arguments.seed, arguments.beside)
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](bench)


if __name__ == "__main__":
    main()
