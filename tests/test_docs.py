"""Each page's `bash`, `python` and `toml` examples run as written, beside a small demo lake.

`sh` examples need an installation, a server or certificates, and other tests cover what they do.
"""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from ppdm_dask import Job, release
from ppdm_dask.commands.invented import customers, orders
from ppdm_dask.measures import accuracy
from tests.support.processes import BIN, ppdm, python
from tests.support.tables import read

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```(bash|python|toml)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.slow
def test_the_demo_makes_the_round_trip(tmp_path):
    result, folder = ppdm("demo", cold=True, cwd=tmp_path), tmp_path / "ppdm-demo"
    assert result.returncode == 0, result.stderr
    commands = re.findall(r"^\$ ppdm (\w+)", result.stdout, re.M)
    trip = ["release", "cluster", "link"]
    assert commands == ["inspect", *trip, "link", *trip, "compare"]
    assert json.loads((folder / "report.json").read_text())["published"]
    for name in ("linked", "orders-linked"):
        joined = read(folder / "lake").merge(read(folder / name))
        assert accuracy(joined["segment"], joined["cluster"]) > 0.95
    joined = read(folder / "lake").merge(read(folder / "linked-by-rule"))
    is_saver = (joined["balance"] > 30_000) & (joined["visits"] < 8)
    assert (is_saver == (joined["cluster"] == "saver")).mean() > 0.99


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """A search path on which `ppdm` starts warm."""
    program = tmp_path_factory.mktemp("bin") / "ppdm"
    program.write_text(f'#!/bin/sh\nexec {shlex.join([*python(), str(BIN / "ppdm")])} "$@"\n')
    program.chmod(0o700)
    return os.pathsep.join([str(program.parent), str(BIN), os.environ["PATH"]])


@pytest.fixture
def lake(tmp_path):
    """The demo's lakes, with a tenth of the people."""
    pq.write_to_dataset(customers(2_000), tmp_path / "ppdm-demo/lake", partition_cols=["region"])
    pq.write_to_dataset(orders(2_000), tmp_path / "ppdm-demo/orders")
    return tmp_path / "ppdm-demo/lake"


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_run(tmp_path, lake, programs, page):
    if "ppdm-demo/release" in page.read_text():
        job = Job(label="segment", pseudonym="customer_id", key=tmp_path / "key.json")
        release(lake, lake.with_name("release"), job)
    env = os.environ | {"PATH": programs}
    for language, code in examples(page):
        (tmp_path / "example").write_text(code)
        command = {
            "bash": ["bash", "-e"],
            "python": python(),
            "toml": ["ppdm", "release", "ppdm-demo/lake", "by-job", "--job"],
        }[language]
        result = subprocess.run([*command, "example"], cwd=tmp_path, env=env, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()


@pytest.mark.parametrize("file", sorted((ROOT / "jobs").glob("*.toml")), ids=lambda file: file.name)
def test_job_files_run(lake, tmp_path, out, file):
    assert release(lake, out, Job.from_file(file).updated(key=tmp_path / "key.json")).published


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert heading in [title.lower().replace(" ", "-") for title in titles]


def test_the_architecture_names_every_layer_and_only_files_that_exist():
    page, package = (ROOT / "docs/architecture.md").read_text(), ROOT / "ppdm_dask"
    named = re.findall(r"`(\w[\w/]*(?:/|\.py))`", page.replace("`ppdm_dask/`", ""))
    assert [name for name in named if not (package / name).exists()] == []
    layers = [path.stem for path in package.glob("[a-z]*") if path.name != "py.typed"]
    assert [name for name in layers if not re.search(rf"`{name}/?`", page)] == []


def test_pages_that_the_code_mentions_exist():
    code = [file for name in ("ppdm_dask", "jobs", "tests") for file in (ROOT / name).rglob("*.py")]
    mentioned = {page for file in code for page in re.findall(r"docs/\w+\.md", file.read_text())}
    assert {page for page in mentioned if not (ROOT / page).exists()} == set()
