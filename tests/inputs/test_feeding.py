import io

import numpy as np
import pandas as pd
import pytest

import stancompare
from stancompare import InputError
from stancompare.inputs.data import load_data
from stancompare.request.prepare import Declared, ModelOptions, prepare

GROUPED = "int N; int J; vector[N] y; array[N] int<lower=1, upper=J> site;"


@pytest.fixture
def ready(stan_file, tmp_path):
    """The data of each model, and the notes. A model is a built-in's name or the inside of a data block."""

    def run(models, data, **options):
        if isinstance(data, str):
            (tmp_path / "d.csv").write_text(data)
            data = tmp_path / "d.csv"
        named = [stan_file(f"data {{ {text} }}", f"m{at}") if ";" in text else text for at, text in enumerate(models)]
        options = {"column": None, "prior": None, "declared": Declared()} | options
        prepared, _, notes = prepare(named, None if data is None else load_data(data), **options)
        return [{name: np.asarray(value).tolist() for name, value in job.data.items()} for job in prepared], notes

    return run


def test_columns_sizes_and_labels(ready):
    (data,), notes = ready([GROUPED], "Site,Y,unused\nsouth,1.5,<1\nnorth,2,\nsouth,3,4\n")
    assert data == {"N": 3, "J": 2, "y": [1.5, 2, 3], "site": [2, 1, 2]}
    assert notes == ["In `Site`, `north` is 1 and `south` is 2.", "`J` is 2, the largest index in `site`."]


MASKED = np.ma.array([1.0, -99.0, 3.0], mask=[False, True, False])


@pytest.mark.parametrize("model", ["normal", "vector[3] y;"])
@pytest.mark.parametrize(
    "data",
    [
        MASKED,
        list(MASKED),
        {"y": MASKED},
        {"y": list(MASKED)},
        pd.Series(list(MASKED), dtype=object),
        MASKED.astype([("y", float)]),
    ],
)
def test_masked_values_are_missing(ready, model, data):
    with pytest.raises(InputError, match="missing"):
        ready([model], data)


def test_masked_values_in_a_matrix_or_a_constant(ready):
    with pytest.raises(InputError, match="missing"):
        ready(["matrix[2, 3] X;"], {"X": [MASKED, MASKED]})
    with pytest.raises(InputError, match="The constant `a`"):
        ready(["vector[3] a;"], {}, constants={"a": MASKED})
    assert ready(["normal"], {"y": MASKED}, drop_missing=True)[0][0]["y"] == [1, 3]


def test_a_program_does_not_take_the_year_for_a_column_with_units(ready):
    with pytest.raises(InputError, match="--fill y=COLUMN"):
        ready(["int N; vector[N] y;"], "year,rate\n2001,5%\n2002,7%\n")


def test_a_categorical_keeps_its_order(ready):
    frame = pd.DataFrame({"y": [1, 2], "site": pd.Categorical(["high", "low"], ["low", "high"])})
    assert ready([GROUPED], frame)[0][0]["site"] == [2, 1]


def test_columns_with_one_bound_share_their_labels(ready):
    (data,), _ = ready(["int N; int K; array[N] int<lower=1, upper=K> home, away;"], "home,away\nc,a\nb,c\n")
    assert data == {"N": 2, "K": 3, "home": [3, 2], "away": [1, 3]}


def test_a_size_is_not_the_column_of_the_same_letter(ready):
    (data,), _ = ready(["int N; array[N] int n; array[N] int<lower=0, upper=n> r;"], "n,r\n47,0\n148,18\n")
    assert data == {"N": 2, "n": [47, 148], "r": [0, 18]}


def test_matrices_truth_values_and_single_numbers(ready):
    block = "int N; int K; matrix[N, K] X; array[N] int<lower=0, upper=1> y; real s;"
    (data,), _ = ready([block], "X[2],x_1,y,s\n1,2,TRUE,0.5\n3,4,FALSE,0.5\n")
    assert data == {"N": 2, "K": 2, "X": [[2, 1], [4, 3]], "y": [1, 0], "s": 0.5}


def test_the_chosen_column_feeds_the_one_list_without_its_own(stan_file):
    data = load_data(pd.DataFrame({"order": [1, 2, 3], "weight": [5, 7, 6]}))
    program = stan_file("data { int N; vector[N] y; }")
    (normal, fed), _, notes = prepare(["normal", program], data, column="weight", prior=None, declared=Declared())
    assert fed.data["y"].tolist() == normal.data["y"].tolist() == [5, 7, 6]
    assert normal.observations.sample.name == "y"
    assert notes == ["`y` is read from `weight`."]


REGRESSION = "int N; int K; matrix[N, K] X; vector[N] y;"
PEOPLE = "age,Body Height,score,y\n30,1.7,5,0\n40,1.6,6,0\n"


def test_fill_chooses_the_columns_and_their_order(ready):
    options = {"m1": ModelOptions(fill={"X": "age"})}
    fill = {"X": ["body_height", "age"], "y": "score"}
    (both, by_age), notes = ready([REGRESSION, REGRESSION], PEOPLE, fill=fill, per_model=options)
    assert both == {"N": 2, "K": 2, "X": [[1.7, 30], [1.6, 40]], "y": [5, 6]}
    assert by_age == {"N": 2, "K": 1, "X": [[30], [40]], "y": [5, 6]}
    assert "`X` is read from `Body Height` and `age`." in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "lacks `X`.*--fill X=COLUMN,COLUMN"),
        ({"fill": {"X": ["age", "agee"]}}, "no column `agee`"),
        ({"fill": {"X": "age", "y": ["score", "age"]}}, "`y` takes one column, and --fill gives it 2"),
        ({"fill": {"X": "age", "Y": "score"}}, "--fill names `Y`, which no program"),
        ({"fill": {"X": "age", "y": "score"}, "constants": {"y": [1, 2]}}, "--fill names `y`, which no program"),
        ({"per_model": {"m0": ModelOptions(fill={"X": "age", "z": "y"})}}, "`fill` of `m0` names `z`"),
    ],
)
def test_a_fill_that_cannot_apply_is_refused(ready, options, message):
    with pytest.raises(InputError, match=message):
        ready([REGRESSION], PEOPLE, **options)


@pytest.mark.parametrize(("column", "apart"), [("score", False), ("age", True)])
def test_one_column_is_one_outcome_whatever_the_programs_call_it(stan_file, column, apart):
    text = "data {{ int N; vector[N] {0}; }} parameters {{ real m; }} model {{ m ~ normal(0, 9); {0} ~ normal(m, 1); }}"
    programs = [stan_file(text.format(name), f"of_{name}") for name in ("score", "z")]
    frame = pd.DataFrame({"age": [30, 40], "score": [5, 6]})
    checked = stancompare.check(programs, frame, fill={"z": column}, progress=False)
    assert ("other-outcome" in [finding.code for finding in checked.models["of_z"].findings]) == apart


def test_a_misspelt_constant_is_named_beside_the_one_that_is_lacking(ready):
    with pytest.raises(InputError, match="Is `prior_scal` meant to be `prior_scale`"):
        ready(["int N; vector[N] y; real prior_scale;"], "y\n1\n2\n", constants={"prior_scal": 1})


def test_a_quantity_that_cannot_be_averaged_is_refused_before_sampling():
    with pytest.raises(InputError, match=r"--average names `nu`, but `normal` has no scalar.*`mu`"):
        stancompare.compare(data=[1, 2, 4, 7], average="nu")


def test_constants(ready):
    block = "int N; vector[N] y; real scale; int K; vector[K] a;"
    options = {"m1": ModelOptions(constants={"scale": 9})}
    data, notes = ready(
        [block, block], "y\n1\n2\n", constants={"scale": 2.5, "a": [1, 2, 3], "scal": 1}, per_model=options
    )
    assert data == [{"N": 2, "y": [1, 2], "scale": scale, "K": 3, "a": [1, 2, 3]} for scale in (2.5, 9)]
    assert notes == [
        "The constant `scal` has no effect: no program of yours declares it as data. Did you mean `scale`?"
    ]


def test_a_constant_replaces_a_variable(ready):
    (data,), notes = ready(["real s;"], {"s": 1}, constants={"s": 2})
    assert (data, notes) == ({"s": 2}, ["The constant `s` replaces the `s` of the data."])


@pytest.mark.parametrize(
    ("block", "table", "message"),
    [
        (GROUPED, "y,site\n1,a\n2,3\n", "`site` must hold only numbers, but has `a` in row 2"),
        (GROUPED, "y,site\n1,a\n2,\n", "`site` is missing in row 3"),
        (GROUPED, "y,site\n1,1\n2,0\n", "`site` is out of bounds in row 3"),
        (GROUPED, "y,site\n1,1\n2,1.5\n", "`1.5` in row 3.*whole numbers"),
        (GROUPED, "y,site\na,1\nb,2\n", "`y` has text, such as `a` in row 2"),
        (GROUPED, "y,place\n1,a\n2,b\n", "lacks `site`: .*It has `y` and `place`"),
        (GROUPED + "vector[J] u;", "y,site,u\n1,a,1\n2,a,1\n3,b,2\n", "`u` is 3 values, but must be 2"),
        ("int N; vector[N] y; real s;", "y\n1\n2\n", "lacks `s`.*--set s=VALUE"),
        ("int N; int n; array[N] int<lower=0, upper=n> y;", "y\n1\n2\n", "lacks `n`"),
        ("int N; vector[N] y; real s;", "y,s\n1,1\n2,3\n", "`1` in row 2 and `3` in row 3.*a single number"),
        ("int N; array[N] int<lower=0, upper=1> y;", "y\ndead\nalive\n", "`y` has text"),
        ("int N; int K; matrix[N, K] X;", "X1,X3\n1,2\n", "without gaps"),
    ],
)
def test_a_mismatch_is_explained(ready, block, table, message):
    with pytest.raises(InputError, match=message):
        ready([block], table)


def test_every_model_loses_the_same_rows(ready):
    table = "y,x,unused\n1,NA,1\n2,5,\n,6,1\n4,7,1\n8,9,1\n"
    (normal, fed), notes = ready(["normal", "int N; vector[N] x, y;"], table, column="y", drop_missing=True)
    assert normal["y"] == fed["y"] == [2, 4, 8]
    assert notes == ["Dropped 2 of 5 rows for every model, for missing values of `x` and `y`: rows 2 and 4."]


def test_rows_cannot_be_dropped_from_stan_variables(ready):
    options = {"m1": ModelOptions(data={"N": 3, "y": [1, 2, 3]})}
    with pytest.raises(InputError, match="cannot be dropped for `m1`"):
        ready(["normal", "int N; vector[N] y;"], "y\n1\nNA\n3\n", drop_missing=True, per_model=options)


def test_a_models_own_data_are_cut_to_the_group(ready):
    shared = load_data(pd.read_csv(io.StringIO("g,y\n1,1\n2,2\n1,3\n"))).groups("g")["1"]
    options = {"m1": ModelOptions(data=pd.DataFrame({"g": [2, 1, 1], "z": [7, 8, 9]}))}
    (normal, program), _ = ready(["normal", "int N; vector[N] y;"], shared, per_model=options)
    assert (normal["y"], program["y"]) == ([1, 3], [8, 9])


def test_models_with_their_own_data_need_no_shared_data(ready):
    assert ready(["real s;"], None, per_model={"m0": ModelOptions(data={"s": 1})})[0] == [{"s": 1}]
    with pytest.raises(InputError, match="`other`, but there is no such model"):
        ready(["normal"], [1, 2], per_model={"other": ModelOptions()})


def test_stanc_reads_a_program_once_and_again_when_it_changes(stan_file, monkeypatch):
    path, options = stan_file("data { real a; }"), {"column": None, "prior": None, "declared": Declared()}
    data = load_data({"a": 1, "b": 2})
    prepare([path], data, **options)
    with monkeypatch.context() as patched:
        patched.delattr("subprocess.run")
        prepare([path], data, **options)
    path.write_text("data { real b; }")
    assert list(prepare([path], data, **options)[0][0].data) == ["b"]
