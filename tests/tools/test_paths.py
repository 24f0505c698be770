"""`~` is the home folder in every path, and a place that cannot be written is found before any work."""

import os
from pathlib import Path

import pytest

import stancompare
from stancompare.inputs.fits import read_fit
from stancompare.request.request import make_request
from stancompare.run import data_sets
from stancompare.tools.cache import cache_dir

STORED = Path(__file__).parents[1] / "output" / "saved" / "format-1"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("STANCOMPARE_CACHE", str(cache_dir()))
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    yield tmp_path / "home"
    assert list((tmp_path / "work").iterdir()) == []


def test_results_fits_and_reports_in_the_home_folder(home, cli):
    result = stancompare.load(STORED)
    result.save("~/results")
    assert stancompare.load("~/results").to_json() == result.to_json()
    draws = result.models["normal"].draws_file
    assert read_fit(f"~/results/{draws}", ["mu"]).checksum == read_fit(STORED / draws, ["mu"]).checksum
    assert result.report("~/report.html") == home / "report.html"
    assert Path(make_request(None, {"out": "~/out"}).out) == home / "out"
    (home / "report.html").write_text("mine")
    done = cli("run", "--example", "speeds", "--out=~", cwd=".")
    assert (done.returncode, f"{home / 'report.html'} " in done.stderr) == (2, True)


def test_programs_comparison_files_and_the_cache_in_the_home_folder(home, monkeypatch):
    stancompare.write_example("nb10", "~/nb10")
    (home / "nb10" / "both.toml").write_text('models = ["normal.stan", "student_t.stan"]\ndata = "data.json"\n')
    assert list(stancompare.check("~/nb10/normal.stan", "~/nb10/data.json").models) == ["normal"]
    assert list(stancompare.check("~/nb10/both.toml").models) == ["normal", "student_t"]
    monkeypatch.setenv("STANCOMPARE_CACHE", "~/cache")
    assert cache_dir() == home / "cache"


def test_a_tilde_that_names_no_user_is_part_of_the_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("~old.csv").write_text("y\n1\n2\n4\n")
    assert "normal" in stancompare.check("normal", "~old.csv").models


@pytest.mark.parametrize(
    "out", ["file/results", "broken-link", "x" * 300, f"new/{'x' * 300}"], ids=lambda out: out[:12]
)
def test_a_folder_that_cannot_be_made_is_found_before_sampling(tmp_path, monkeypatch, out):
    monkeypatch.setattr(data_sets, "run_jobs", lambda *_: pytest.fail("sampling began"))
    (tmp_path / "file").touch()
    if out == "broken-link":
        if os.name == "nt":
            pytest.skip("Windows lets only privileged users make symbolic links")
        (tmp_path / out).symlink_to(tmp_path / "unmounted" / "disk")
    before = set(tmp_path.iterdir())
    with pytest.raises(stancompare.InputError, match="Nothing can be saved in"):
        stancompare.compare(example="speeds", out=tmp_path / out, progress=False)
    assert set(tmp_path.iterdir()) == before
