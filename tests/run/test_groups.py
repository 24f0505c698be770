"""Many groups, other machines, and workers that die."""

import importlib
import os
import threading

import conjugate
import numpy as np
import pandas as pd
import psutil
import pytest

import stancompare
from stancompare.run.tasks import run_tasks
from stancompare.run.worker import Task


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    groups = {
        "007": rng.normal(20, 5, 6),
        "=1+1": rng.normal(10, 5, 8),
        "flat": np.full(4, 3.0),
        "north": rng.normal(15, 5, 7),
    }
    return groups, pd.DataFrame(
        [(label, value) for label, values in groups.items() for value in values.round(2)], columns=["site", "y"]
    )


@pytest.mark.slow
def test_each_group_is_compared_and_a_bad_one_does_not_stop_the_rest(table, known_sigma, tmp_path):
    groups, frame = table
    constants = {"sigma": 5, "prior_mean": 20, "prior_sd": 5}

    def run():
        return stancompare.compare(
            [known_sigma("known"), "normal"], frame, by="site", constants=constants, out=tmp_path, progress=False
        )

    result = run()
    rows = result.table().set_index("group")
    assert list(rows.index) == list(groups)
    for label in ("007", "=1+1", "north"):
        row = rows.loc[label]
        assert row.log_evidence_known == pytest.approx(
            conjugate.evidence(groups[label].round(2)), abs=4 * row.mcse_known + 1e-5
        )
        assert row.log_bf_normal_vs_known == pytest.approx(row.log_evidence_normal - row.log_evidence_known)
    assert "Constant data" in rows.loc["flat"].problem
    assert stancompare.load(tmp_path).to_json() == result.to_json() == run().to_json()


@pytest.mark.slow
def test_a_crashed_worker_loses_only_its_own_task(tools, tmp_path, monkeypatch):
    (tmp_path / "jobs.py").write_text(
        "import os\ndef job(crash, machine):\n    return os.abort() if crash else machine.threads\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    tasks = [(at, Task(importlib.import_module("jobs").job, (at == 1,), 1)) for at in range(4)]
    done = dict(run_tasks(tasks, 2, tools, 5, lambda *_: None))
    assert isinstance(done.pop(1), Exception)
    assert done == {0: 2, 2: 2, 3: 2}  # two at a time share five cores


def test_dask_gives_the_same_numbers_though_a_worker_is_killed(table, cli, tmp_path):
    from distributed import Client, LocalCluster

    frame, options = table[1], {"by": "site", "progress": False}
    here = stancompare.compare("normal", frame, **options).table()
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**local, local_directory=tmp_path) as cluster, Client(cluster) as client:
        pids, killed, stop = client.run(os.getpid), [], threading.Event()

        def kill_a_busy_worker():
            while not killed and not stop.wait(0.05):
                killed.extend([address for address, keys in client.processing().items() if keys][:1])
            for address in killed:
                psutil.Process(pids[address]).kill()

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        try:
            there = stancompare.compare("normal", frame, executor=client, **options).table()
        finally:
            stop.set()
            killer.join()
        assert killed
        pd.testing.assert_frame_equal(there, here)
        done = cli(
            "run",
            "--example",
            "speeds",
            "--effort",
            "quick",
            "--report",
            "none",
            "--scheduler",
            cluster.scheduler_address,
        )
        assert (done.returncode, "normal: sent" in done.stderr) == (0, True), done.stderr
