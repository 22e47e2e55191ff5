"""The papers' figures that don't depend on a clustering run, to their printed digits."""

import pytest
import reproduce_papers as papers

# The LU paper: VD, RP and RK its way, then RP, CP and CK with true ranks.
LU_FIGURES = {
    ("banknote", "LU"): ["1.0575", "525.45", "0.00043732", "558.265", "2.000", "0.000"],
    ("banknote", "SVD"): ["1.4907", "450.84", "0.00058309", "450.325", "1.600", "0.000"],
    ("banknote", "PCA"): ["1.2758", "421.14", "0.0017", "377.381", None, None],
    ("glass", "LU"): ["1.0007", "65.0867", "0.0884", "59.923", "1.636", "0.273"],
    ("glass", "SVD"): ["0.7413", "57.9864", "0.1525", "52.204", "2.909", "0.364"],
    ("glass", "PCA"): ["0.9044", "62.6822", "0.0956", "59.144", None, None],
}


def printed(text):
    """Within one unit of the last digit, as the papers cut digits off as often as they round."""
    return text and pytest.approx(float(text), abs=10.0 ** -len(text.partition(".")[2]))


def test_the_hybrid_paper(data):
    found = [f"{f.obtained:.4f}" for f in papers.hybrid_paper(data / "uci") if f.measure == "S"]
    expected = "1.1331 9.0000 13.5324  2.6028 9.0000 19.4113  2.0189 9.0000 17.0755"
    assert found == expected.split()


def test_the_lu_paper(data):
    """CP and CK of PCA are None: centred scores have no order of means but that of rounding."""
    found = {figure[:3]: figure.obtained for figure in papers.lu_paper(data / "uci")}
    for case, figures in LU_FIGURES.items():
        measures = ["VD", "RP, its way", "RK, its way", "RP", "CP", "CK"]
        assert [found[*case, measure] for measure in measures] == list(map(printed, figures))


def test_the_job_prints_every_paper(data, monkeypatch, capsys):
    monkeypatch.setattr(papers, "FUZZY", {"pima": papers.FUZZY["pima"]})
    monkeypatch.setattr("sys.argv", ["reproduce_papers.py", str(data), "--seeds", "1"])
    papers.main()
    output = capsys.readouterr().out
    assert all(word in output for word in ("13.5327", "13.5324", "error rate", "gaussian"))
