"""Nothing is lost: saving, loading, and going on after a kill or a full disk."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from processes import INTERRUPTIBLE, has_ended, needs_a_small_disk

import stancompare
from stancompare.findings import Code, finding
from stancompare.output import saved
from stancompare.records import FORMAT
from stancompare.run import data_sets

COMMAND = [
    sys.executable,
    "-m",
    "stancompare",
    "run",
    "--example",
    "speeds",
    "--effort",
    "quick",
    "--report",
    "none",
    "--cores",
    "1",
]


def numbers(folder):
    result = stancompare.load(folder)
    return result.bayes_factors, result.loo_differences, [model.parameters for model in result.models.values()]


def test_a_saved_result_opens_whole(nb10_result, tmp_path):
    nb10_result.save(tmp_path)
    loaded = stancompare.load(tmp_path)
    assert loaded.to_json() == nb10_result.to_json()
    assert str(loaded) == str(nb10_result)
    assert all(loaded.models[name].posterior.identical(model.posterior) for name, model in nb10_result.models.items())


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_result_of_each_format_opens_whole(version):
    folder = Path(__file__).parent / "saved" / f"format-{version}"
    stored, loaded = json.loads((folder / "results.json").read_text("utf-8")), stancompare.load(folder)

    def holds(new, old):
        if isinstance(old, dict):
            return all(key == "format" or holds(new[key], value) for key, value in old.items())
        return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old

    assert holds(json.loads(loaded.to_json()), stored)
    normal = loaded.models["normal"]
    assert float(normal.posterior["posterior"]["mu"].mean()) == pytest.approx(normal.parameters["mu"].mean)
    assert "cannot tell" in str(loaded)


def test_a_newer_format_or_missing_draws_are_named(nb10_result, tmp_path):
    nb10_result.save(tmp_path)
    next(tmp_path.glob("*.nc")).unlink()
    with pytest.raises(stancompare.InputError, match="draws are missing"):
        stancompare.load(tmp_path)
    (tmp_path / "results.json").write_text(nb10_result.model_copy(update={"format": FORMAT + 1}).to_json())
    with pytest.raises(stancompare.InputError, match="newer stancompare"):
        stancompare.load(tmp_path)


def with_one_draw_changed(content, model):
    draws = model.posterior["posterior"]["mu"].to_numpy().ravel()
    assert draws[7].tobytes() in content
    return content.replace(draws[7].tobytes(), (draws[7] + 1).tobytes())


DAMAGE = {
    "emptied": lambda content, _: b"",
    "cut short": lambda content, _: content[: len(content) // 2],
    "overwritten": lambda content, _: content[:400] + b"\xff" * (len(content) - 400),
}
DAMAGED_FILES = [(pattern, how) for pattern in ("draws-*.nc", "model-*.json", "results.json") for how in DAMAGE]


@pytest.mark.parametrize(("pattern", "how"), [*DAMAGED_FILES, ("draws-*.nc", "one draw")])
def test_a_damaged_file_is_named_on_loading_and_made_again_by_a_run(tmp_path, monkeypatch, speeds, pattern, how):
    stored = stancompare.load(Path(__file__).parent / "saved" / "format-1").models["normal"]
    # The stored record stands in for sampling.
    monkeypatch.setattr(data_sets, "run_jobs", lambda jobs, *_: (item for item in list(jobs.items())))
    monkeypatch.setattr(
        data_sets,
        "record_of",
        lambda _, __, key: stored.model_copy(update={"draws_file": f"draws-{key}.nc"}),
    )
    first = stancompare.compare("normal", speeds, out=tmp_path, progress=False)
    (path,) = tmp_path.glob(pattern)
    path.write_bytes(DAMAGE.get(how, with_one_draw_changed)(path.read_bytes(), stored))
    if pattern != "model-*.json":
        with pytest.raises(stancompare.InputError, match=f"{path.name} is damaged"):
            stancompare.load(tmp_path)
    stancompare.compare("normal", speeds, out=tmp_path, progress=False)
    loaded = stancompare.load(tmp_path)
    assert loaded.to_json() == first.to_json()
    assert loaded.models["normal"].posterior.identical(stored.posterior)
    assert saved.finished(tmp_path, next(tmp_path.glob("model-*")).stem.removeprefix("model-"))


def test_a_damaged_group_counts_as_unfinished(tmp_path):
    saved.keep_group(tmp_path, "key", stancompare.load(Path(__file__).parent / "saved" / "format-1"))
    assert saved.finished_group(tmp_path, "key")
    (tmp_path / saved.GROUPS / "key.json").write_text('{"format": 1, "mod')
    assert saved.finished_group(tmp_path, "key") is None


@pytest.mark.slow
def test_changed_input_is_never_served_from_an_old_result(speeds, tmp_path):
    mine = {"notes.txt": "keep", "draws-of-mine.nc": "keep", "report.pdf": "keep"}
    for name, text in mine.items():
        (tmp_path / name).write_text(text)

    def evidence(values, **options):
        result = stancompare.compare("normal", values, out=tmp_path, effort="quick", progress=False, **options)
        return result.models["normal"].evidence

    first = evidence(speeds)
    assert evidence(speeds) == first  # even its timings, so it was not run again
    changed = [
        evidence(speeds * 1.0001),
        evidence(speeds, seed=2),
        evidence(speeds, prior="likelihood-interval"),
    ]
    assert len({entry.log_evidence for entry in (first, *changed)}) == 4
    assert {name: (tmp_path / name).read_text("utf-8") for name in mine} == mine
    assert len(list(tmp_path.iterdir())) == len(mine) + 3


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The numbers of seeds 1 and 2."""
    folders = [tmp_path_factory.mktemp("whole") for _ in range(2)]
    for seed, folder in enumerate(folders, 1):
        subprocess.run([*COMMAND, "--seed", str(seed), "--out", folder], check=True, capture_output=True)
    return folders


@pytest.mark.parametrize(
    ("stage", "how", "kept"),
    [
        ("normal: sampling", "kill", 0),
        ("student_t: sampling", "interrupt", 1),
        ("student_t: sampling", "kill", 1),
        ("student_t: done", "terminate", 1),
    ],
)
@pytest.mark.slow
def test_a_stopped_run_goes_on_and_the_earlier_result_stays_whole(unbroken, tmp_path, stage, how, kept):
    stancompare.load(unbroken[0]).save(tmp_path)
    command = [*COMMAND, "--seed", "2", "--out", tmp_path]
    script = f"{INTERRUPTIBLE}from stancompare.__main__ import main; main()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, *command[3:]], text=True, **pipes) as run:
        # A stage can pass between two looks at the worker, and then the next one serves.
        model, word = stage.split(": ")
        seen = next(line for line in run.stderr if line.startswith(model) and (word in line or word == "sampling"))
        family = psutil.Process(run.pid).children(recursive=True)
        run.stdin.close() if how == "interrupt" else getattr(run, how)()
        assert "Traceback" not in run.stderr.read()
    assert family and all(has_ended(process.pid) for process in family)

    assert numbers(tmp_path) in map(numbers, unbroken if "done" in seen else unbroken[:1])
    again = subprocess.run(command, capture_output=True, text=True, check=True)
    assert again.stderr.count("finished earlier") >= kept
    assert numbers(tmp_path) == numbers(unbroken[1])


@pytest.mark.slow
def test_a_full_disk_loses_nothing(unbroken, tmp_path):
    needs_a_small_disk()
    script = """set -e; whole=$1; shift
    mkdir disk; mount -t tmpfs -o size=8m tmpfs disk; cp -r "$whole" disk/out
    head -c 9000000 /dev/zero > disk/filler 2>/dev/null || true
    "$@" --out disk/out > printed 2> errors || echo $? > status
    cp -r disk/out when-full; rm disk/filler
    "$@" --out disk/out; cp -r disk/out afterwards"""
    subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", unbroken[0], *COMMAND, "--seed", "2"], cwd=tmp_path, check=True
    )
    status, printed, errors = ((tmp_path / name).read_text("utf-8") for name in ("status", "printed", "errors"))
    assert (status, "No space left" in errors, "Traceback" in errors) == ("1\n", True, False)
    assert "Bayes factor" in printed
    assert numbers(tmp_path / "when-full") == numbers(unbroken[0])
    assert numbers(tmp_path / "afterwards") == numbers(unbroken[1])


@pytest.mark.slow
def test_a_refused_run_and_a_fit_read_from_the_folder_lose_nothing(unbroken, speeds, tmp_path):
    earlier = stancompare.load(unbroken[0])
    earlier.save(tmp_path)
    fits = {name: tmp_path / model.draws_file for name, model in earlier.models.items()}
    options = {"fits": fits, "out": tmp_path, "effort": "quick", "progress": False}
    assert stancompare.compare(None, [*speeds, 40.0], **options).failed
    assert numbers(tmp_path) == numbers(unbroken[0])
    assert stancompare.compare(None, speeds, **options).bayes_factors
    assert all(path.exists() for path in fits.values())


@pytest.mark.parametrize(("code", "kept"), [(Code.ANALYSIS_FAILED, True), (Code.ANALYSIS_INTERRUPTED, False)])
def test_a_model_is_kept_unless_its_analysis_was_interrupted(nb10_result, tmp_path, code, kept):
    update = {"findings": [finding(code, "OSError", level="note")], "draws_file": f"draws-{'0' * 20}.nc"}
    saved.keep(tmp_path, "0" * 20, nb10_result.models["normal"].model_copy(update=update))
    assert (saved.finished(tmp_path, "0" * 20) is not None) == kept
