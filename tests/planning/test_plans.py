"""Whole plans, held to exact shares, and to themselves however they are run."""

import json
import os
import threading

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import integrate, optimize, special, stats

import stancompare
from stancompare.errors import InputError
from stancompare.output.report import document

pytestmark = pytest.mark.slow
PAIR, TWO = ["y ~ 1", "y ~ g"], pd.DataFrame({"g": ["A", "B"]})
COIN = "data {{ int N; array[N] int<lower=0, upper=1> y; }} parameters {{ {} }} model {{ y ~ bernoulli({}); }}"


def planned(models, data, **options):
    return stancompare.plan(models, data, progress=False, **options)


def assert_shares(row, right, misleading):
    assert row.right + row.misleading + row.inconclusive + row.withheld == pytest.approx(1) and not row.withheld
    for seen, exact in ((row.right, right), (row.misleading, misleading)):
        assert stats.binomtest(round(seen * row.runs), row.runs, exact).pvalue > 0.001, (row, exact)


def jzs_log_bf(t, size, freedom):
    """Rouder et al. (2009), equation 1, with r = sqrt(2) / 2."""

    def integrand(g):
        ratio = (1 + t**2 / (1 + size * g) / freedom) / (1 + t**2 / freedom)
        return (1 + size * g) ** -0.5 * ratio ** (-(freedom + 1) / 2) * stats.invgamma.pdf(g, 0.5, scale=0.25)

    return np.log(integrate.quad(integrand, 0, np.inf)[0])


@pytest.mark.parametrize(
    ("models", "assume", "size", "freedom"),
    [(["y ~ 0", "y ~ 1"], ["Intercept = 1"], 60, 59), (PAIR, ["Intercept = 7", "g[B] = 1"], 15, 58)],
)
def test_the_power_of_the_jzs_t_tests_is_that_of_the_noncentral_t(models, assume, size, freedom):
    plan = planned(models, TWO, prior="jzs", assume=[*assume, "sigma = 3"], sizes=60, threshold=3, runs=1000)
    low, high = (optimize.brentq(lambda t, b=b: jzs_log_bf(t, size, freedom) - np.log(b), 0, 9) for b in (1 / 3, 3))
    null, effect = stats.t(freedom), stats.nct(freedom, np.sqrt(size) / 3)
    assert_shares(plan.plan[0], null.cdf(low) - null.cdf(-low), 2 * null.sf(high))
    assert_shares(plan.plan[1], effect.sf(high) + effect.cdf(-high), effect.cdf(low) - effect.cdf(-low))


@pytest.fixture(scope="module")
def coins(stan_file):
    biased = COIN.format("real<lower=0, upper=1> p;", "p")
    return [stan_file(COIN.format("", "0.5"), "fair"), stan_file(biased, "biased")]


def test_a_binomial_pair_has_the_shares_and_the_bayes_factors_of_enumeration(coins):
    plan = planned(coins, pd.DataFrame({"y": [0, 1]}), assume="p = 0.7", sizes=30, threshold=3, runs=150)
    heads = np.arange(31)
    log_bfs = special.betaln(1 + heads, 31 - heads) + 30 * np.log(2)
    for row, seen, chance, sign in zip(plan.plan, plan.log_bfs, (0.5, 0.7), (-1, 1), strict=True):
        chances = stats.binom.pmf(heads, 30, chance)
        assert_shares(row, chances[sign * log_bfs > np.log(3)].sum(), chances[sign * log_bfs < -np.log(3)].sum())
        assert np.abs(np.array(seen)[:, None] - sign * log_bfs).min(axis=1).max() < 0.03


def test_a_study_that_a_run_would_refuse_is_counted():
    assume = ["Intercept = 2", "sigma = 1"]
    plan = planned(["y ~ 1"], TWO, family="normal,lognormal", assume=assume, sizes=20, runs=250)
    normal, lognormal = plan.plan
    assert stats.binomtest(round(250 * normal.withheld), 250, 1 - stats.norm.cdf(2) ** 20).pvalue > 0.001
    assert lognormal.withheld == 0 and "must be positive" in plan.withheld[0] and "withheld" in str(plan)


def test_a_program_takes_its_groups_spread_from_the_pilot_and_draws_their_effects_anew(stan_file):
    text = """data { int N; int J; array[N] int<lower=1, upper=J> g; vector[N] y; }
parameters { %s } model { %s y ~ normal(%s, 1); }"""
    grouped = "real<lower=0> tau; vector[J] u;", "tau ~ normal(0, 3); u ~ normal(0, tau);", "u[g]"
    models = [stan_file(text % ("", "", "0"), "pooled"), stan_file(text % grouped, "grouped")]
    pilot = pd.DataFrame({"g": np.repeat([1, 2, 3, 4], 3), "y": np.repeat([-6, -5, 5, 6], 3) + np.tile([-1, 0, 1], 4)})
    options = {"from_pilot": True, "per": "g", "runs": 4}
    assert planned(models, pilot, sizes=6, **options).plan[1].right == 1
    assert planned(models, pilot, assume="tau = 0.01", **options).plan[1].right == 0


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (PAIR, {"assume": "g[C] = 1"}, r"no model has such a parameter.*`g\[B\]`"),
        (PAIR, {"prior": "jzs"}, "is improper"),
        (["y ~ g", "log(y) ~ g"], {}, "one outcome on one scale"),
    ],
)
def test_what_would_fail_in_every_study_is_refused(models, options, message):
    with pytest.raises(InputError, match=message):
        planned(models, TWO, sizes=10, **options)


def test_a_series_is_not_drawn_from_its_stand_in(stan_file):
    text = "data { int N; vector[N] y; } parameters { real<lower=-1, upper=1> r; } model { y[2:] ~ normal(%s, 1); }"
    models = [stan_file(text % "r", "level"), stan_file(text % "r * y[:N - 1]", "series")]
    with pytest.raises(InputError, match="`series` cannot be drawn"):
        planned(models, TWO, sizes=10)


def test_a_plan_resumes_and_more_runs_or_sizes_only_add_studies(tmp_path, capsys):
    options = {"assume": ["g[B] ~ normal(1, 0.2)", "sigma = 1"], "out": tmp_path}
    first = planned(PAIR, TWO, sizes=10, runs=260, cores=1, **options)
    kept = sorted((tmp_path / "finished-studies").iterdir())
    max(kept, key=lambda path: path.stat().st_size).write_text("{")
    second = stancompare.plan(PAIR, TWO, sizes=[10, 12], runs=270, cores=2, **options)
    assert "250 studies were finished earlier" in (said := capsys.readouterr().err) and "s left" in said
    assert [each[:260] for each in second.log_bfs[::2]] == first.log_bfs
    assert stancompare.load(tmp_path) == second


def test_dask_gives_the_same_numbers_though_a_worker_is_killed(tmp_path):
    from distributed import Client, LocalCluster

    options = {"family": "bernoulli", "sizes": [10, 20], "runs": 8}
    here = planned(PAIR, TWO, **options)
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**local, local_directory=tmp_path) as cluster, Client(cluster) as client:
        pids, killed, stop = client.run(os.getpid), [], threading.Event()

        def kill_a_worker_with_studies():
            # Only the studies are more tasks than the workers.
            while not killed and not stop.wait(0.01):
                busy = {address: keys for address, keys in client.processing().items() if keys}
                killed.extend(list(busy)[:1] if sum(map(len, busy.values())) > 2 else [])
            for address in killed:
                psutil.Process(pids[address]).kill()

        killer = threading.Thread(target=kill_a_worker_with_studies)
        killer.start()
        try:
            there = planned(PAIR, TWO, executor=client, **options)
        finally:
            stop.set()
            killer.join()
    assert killed and there == here


def test_the_command_prints_json_and_a_users_text_stays_text_in_the_report(cli, tmp_path):
    label = "<script>{{< env HOME >}}"
    pd.DataFrame({"g": ["0A", label]}).to_csv(tmp_path / "layout.csv", index=False)
    flags = ["--data", "layout.csv", "--sizes", "10", "--runs", "20", "--report", "none", "--json"]
    done = cli("plan", *PAIR, *flags, "--assume", f"g[{label}] = 1", cwd=tmp_path)
    keys = ["truth", "size", "runs", "right", "misleading", "inconclusive", "withheld"]
    assert [list(row) for row in json.loads(done.stdout)["plan"]] == [keys] * 2, done.stderr
    plan = stancompare.load(tmp_path / "stancompare-plan")
    prose, _, command = document(plan, tmp_path).partition("## To repeat it")
    assert "For a preregistration" in prose and "<script>" not in prose and "{{<" not in prose + command
    assert "stancompare plan 'y ~ 1' 'y ~ g' --data DATA" in command.replace('"', "'")
    assert {path.name for path in tmp_path.glob("*.png")} == {"shares.png", "bayes_factors.png"}
    assert list(plan.table().columns)[:2] == ["right", "right_se"]
