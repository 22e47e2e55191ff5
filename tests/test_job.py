import pytest

from ppdm_dask import InputError, Job

CLEAN = 'method = "svd"\nkeep = ["a", "b"]\nmax_risk = 0.5\nstandardize = false\n'


def load(tmp_path, content):
    (tmp_path / "job.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Job.from_file(tmp_path / "job.toml")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("max_risk", "Max-Risk").replace("0.5", '"0.5"'),
        CLEAN.replace('["a", "b"]', '" a, b, "'),
        CLEAN.replace("standardize = false", "no-standardize = true"),
    ],
)
def test_loose_files_read_the_same(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        ("keep = []\nmethod = svd", "line 2"),
        ("max_riks = 1", "Did you mean 'max_risk'"),
        ("max_risk = 5", "max_risk = 5: should be less than or equal to 1"),
        ("max_risk = true", "should be a number"),
        ("max_risk = 1\nmax-risk = 0", "twice"),
        ('key = "keys\\new.json"', "single quotes"),
        ('report = "r.pdf"', r"\.json or \.html"),
        ('algorithm = "dbscan"', "no algorithm"),
        ("private = []", "private"),
    ],
)
def test_bad_files_get_their_line_or_key(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)


def test_paths_start_from_the_file_and_options_go_on_top(tmp_path):
    job = load(tmp_path, CLEAN + 'key = "k.json"\nreport = "s3://b/r.json"').updated(keep="c")
    assert (job.key, job.report) == (str(tmp_path / "k.json"), ("s3://b/r.json",))
    assert (job.keep, job.max_risk) == (("c",), 0.5)
