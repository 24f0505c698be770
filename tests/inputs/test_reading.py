"""A column is read once, from its text as it was saved, and new rows are read as the fitted ones were."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from stancompare import InputError
from stancompare.formulas.parse import parse_formula
from stancompare.formulas.predictors import Predictors
from stancompare.inputs.data import load_data
from stancompare.inputs.labels import label_notes, new_row_notes
from stancompare.records import Coding


@pytest.fixture
def read(tmp_path):
    """Load text as a file, or anything else as it is."""

    def table(data):
        if isinstance(data, str):
            (tmp_path / "d.csv").write_text(data, encoding="utf-8")
        return load_data(tmp_path / "d.csv" if isinstance(data, str) else data).table

    return table


def with_column(cells, separator=";"):
    return f"y{separator}x\n" + "".join(f"{7 * at % 11}{separator}{cell}\n" for at, cell in enumerate(cells * 2))


def fit(terms, table):
    predictors = Predictors(table)
    return predictors, predictors.matrix(parse_formula(f"y ~ {terms}", table).fixed)


def new_rows(predictors, table):
    return Predictors(table, Coding.model_validate_json(predictors.coding.model_dump_json()), is_new=True)


def predicted(terms, table, rows):
    return new_rows(fit(terms, table)[0], rows).matrix(parse_formula(f"y ~ {terms}", table).fixed).values.tolist()


@pytest.mark.parametrize(
    ("terms", "cells", "labels"),
    [
        ("C(x)", ["3.2", "3.1", "3.10"], ["3.1", "3.10", "3.2"]),
        ("C(x)", ["10", "2.0", "2", "007", "7"], ["2", "007", "7", "10"]),
        ("C(x)", ["0,5", "1,0", "1.000"], ["0.5", "1", "1000"]),
        ("C(x)", ["90071992547409921", "90071992547409922"], ["90071992547409921", "90071992547409922"]),
        ("x", ["v2.0", "v1.0"], ["v1.0", "v2.0"]),
        ("x", ["TRUE", "FALSE", "True"], ["FALSE", "TRUE"]),
        ("x", ["18-24", "25 to 34", "65+"], ["18-24", "25 to 34", "65+"]),
        ("x", ["1st", "2nd", "3rd"], ["1st", "2nd", "3rd"]),
        ("x", ["May", "June", "site 3"], ["June", "May", "site 3"]),
        ("factor(x)", ["5%", "6%"], ["5%", "6%"]),
    ],
)
def test_labels_are_the_text_as_it_was_saved(read, terms, cells, labels):
    predictors, matrix = fit(terms, read(with_column(cells)))
    assert predictors.coding.factors == {terms: labels}
    assert matrix.names == [f"{terms}[{label}]" for label in labels[1:]]


@pytest.mark.parametrize(
    "form",
    [
        *("{}%", "{},5 %", "${}", "{} €", "-£{}", "R$ {}", "kr {}", "USD {}", "{} kg", "{}mg", "{}°C", "2024-01-0{}"),
        *("2024-0{}", "{}/1/2024", "0{}.01.2024", "{} Jan 2024", "{}-Jan-24", "January {}, 2024", "Jan-2{}", "1{}:30"),
        *("{}:05 PM", "2024-01-01T0{}:00:00"),
    ],
)
def test_amounts_dates_and_times_are_not_taken_for_labels(read, form):
    with pytest.raises(InputError, match=r"`x` has .* amounts, dates or times.*factor\(x\)"):
        fit("x", read(with_column([form.format(digit) for digit in (1, 2, 3)])))


@pytest.mark.parametrize("cells", [pd.date_range("2024-01-01", periods=3), pd.to_timedelta([1, 2, 3], "h")])
def test_nor_are_those_of_a_dataframe(read, cells):
    with pytest.raises(InputError, match="`x`"):
        fit("x", read(pd.DataFrame({"y": range(6), "x": cells.repeat(2)})))


def test_ids_that_have_lost_digits_are_refused(read):
    with pytest.raises(InputError, match="lost its last digits"):
        Predictors(read(with_column(["1.23457E+17", "2.34568E+17"]))).groups(["x"])


def test_labels_of_one_number_are_noted():
    assert "`3.1` and `3.10` are one number" in label_notes("version", ["3.1", "3.10"])[0]


@pytest.mark.parametrize("mark", [".", "?", "NULL"])
def test_a_mark_for_a_missing_value_is_no_label(read, mark):
    with pytest.raises(InputError, match="`x` is missing in rows 4 and 7"):
        fit("x", read(with_column(["F", "M", mark])))


@pytest.mark.parametrize(
    ("others", "code", "is_noted"),
    [
        *(([21, 30, 35, 44, 58], code, True) for code in (-999, -99, -9, 99, 999, 9998)),
        ([1, 2, 3, 4, 5], 9, True),
        ([0, 1], -99, True),
        ([0, 1], -1, False),
        ([40, 60, 75, 80, 95], 99, False),
        ([-3, -2, 0, 2, 4], -5, False),
    ],
)
def test_a_likely_code_for_a_missing_value_is_noted_with_its_row(read, others, code, is_noted):
    for data in (with_column([code, *others]), pd.DataFrame({"x": [code, *others]}, range(2, len(others) + 3))):
        notes = read(data).column("x").notes
        assert [f"`x` is {code} in row" in note and " 2" in note for note in notes] == [True] * is_noted


@pytest.fixture(params=["sav", "dta"])
def survey(request, tmp_path):
    frame = pd.DataFrame({"y": range(9), "region": [3, 1, 2] * 3, "mood": [1, 2, 3, 4, 5, 1, 2, 3, 4]})
    labels = {"region": {1: "north", 2: "south", 3: "east"}, "mood": {1: "low", 5: "high"}}
    options = {"missing_ranges": {"mood": [-9]}} if request.param == "sav" else {}
    path = tmp_path / f"d.{request.param}"
    getattr(pyreadstat, f"write_{request.param}")(frame, path, variable_value_labels=labels, **options)
    return load_data(path).table


def test_codes_with_labels_are_a_factor(survey):
    assert fit("region + mood", survey)[1].names == ["region[south]", "region[east]", "mood"]
    assert fit("as.numeric(region)", survey)[1].values[:3, 0].tolist() == [3, 1, 2]
    assert "`mood` is read as numbers" in survey.column("mood").notes[0]


@pytest.mark.parametrize("rows", ["region\n3\n2\n", "region\neast\nsouth\n"])
def test_new_rows_may_have_the_codes_or_the_labels(read, survey, rows):
    assert predicted("region", survey, read(rows)) == [[0, 1], [1, 0]]
    assert predicted("I(region^2)", survey, read(rows)) == [[9], [4]]


@pytest.mark.parametrize("survey", ["sav"], indirect=True)
def test_a_declared_missing_code_is_missing_in_new_rows(read, survey):
    with pytest.raises(InputError, match="missing in row 3"):
        predicted("mood", survey, read("mood\n2\n-9\n"))


GERMAN, ENGLISH = with_column(["1.500", "2.250", "980,5"]), with_column(["1.5", "2.25", "3"], ",")


@pytest.mark.parametrize(
    ("fitted", "rows", "value"),
    [
        (GERMAN, "x\n1.500\n", 1500),
        (GERMAN, "x\n1500.5\n", 1500.5),
        (GERMAN, pd.DataFrame({"x": [1.125]}), 1.125),
        (ENGLISH, "x\n1.500\n", 1.5),
        (with_column(["1", "2", "3"]), "x\n1.125\n", 1.125),
        (GERMAN, "x\n1,500\n", None),
        (ENGLISH, "x\n1,500\n", None),
        (GERMAN, "x,w\n1.500,0.5\n", None),
        (ENGLISH, "x;w\n1.500;0,5\n", None),
        (with_column(["1500", "2250", "3100"]), "x\n1.500\n", None),
    ],
)
def test_new_rows_follow_the_notation_of_the_fit_or_are_refused(read, fitted, rows, value):
    if value is None:
        with pytest.raises(InputError, match=r"could be 1\.5 or 1500"):
            predicted("x", read(fitted), read(rows))
    else:
        assert predicted("x", read(fitted), read(rows)) == [[value]]


@pytest.mark.parametrize(
    ("names", "given"),
    [(["fat", "fat %"], "fat %"), (["fat", "fat %"], "fat.."), (["fat", "Fat"], "Fat"), (["CD4+"], "CD4-")],
)
def test_another_column_does_not_stand_in_for_one_that_is_lacking(read, names, given):
    table = read(pd.DataFrame(dict.fromkeys(["y", *names], (1, 2, 4))))
    with pytest.raises(InputError, match="has no column"):
        predicted(f"`{names[0]}`", table, read(pd.DataFrame({given: [3]})))


@pytest.mark.parametrize(
    ("fitted", "given", "labels"),
    [
        (["TRUE", "FALSE"], ["True", "false"], ["TRUE", "FALSE"]),
        (["0,50", "1,00"], ["0.5", "1"], ["0.50", "1"]),
        (["007", "012"], ["7", "8"], ["007", "8"]),
        (["3.1", "3.10", "3.2"], ["3.10", "3.20"], ["3.10", "3.20"]),
    ],
)
def test_a_fitted_label_is_known_in_another_spelling(read, fitted, given, labels):
    predictors = Predictors(read(with_column(fitted)))
    predictors.groups(["x"])
    assert new_rows(predictors, read(with_column(given, ","))).labels("x") == labels * 2


@pytest.mark.parametrize(
    ("fitted", "rows", "note"),
    [
        (["3.1", "3.2"], "x\n3.10\n", "`3.10` is read as the fitted label `3.1`"),
        (["3.1", "3.10"], pd.DataFrame({"x": np.array([3.10])}), "cannot tell them apart"),
    ],
)
def test_a_doubtful_label_of_new_rows_is_noted(read, fitted, rows, note):
    reading = fit("C(x)", read(with_column(fitted)))[0].coding.columns["x"]
    assert note in " ".join(new_row_notes(read(rows).as_fitted("x", reading), reading))
