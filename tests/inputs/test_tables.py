import subprocess
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stancompare import InputError
from stancompare.inputs import limits
from stancompare.inputs.data import load_data
from stancompare.inputs.notation import number

Y = [15.77, -20.5, 1208.0]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def save(content, name="d.csv"):
        path = tmp_path_factory.mktemp("data") / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "y\n15.77\n-20.5\n1208\n",
        "15.77\n-20.5\n1208",
        "y\r\n15,77\r\n-20,5\r\n1208\r\n",
        "15.77, -20.5, 1208",
        "15.77,-20.5,1208\n",
        "15,77; -20,5; 1208",
        "15.77 -20.5 1208",
        '\ufeff" Y "\r"15.77"\r"\u221220.5"\r"1,208.0"\r',
        "y\n15.77\n-20.5\n1208\n".encode("utf-16"),
        "Speeds, 2024\n\ny\n15,77\n-20,5\n1.208\n",
        'Speeds\n""\ny\n15.77\n-20.5\n1208\n',
        "# by: me\n# y\n1.577e1\n-2.05E+01\n1208.\n",
        "Download speeds at home\ny\n15.77\n\n-20.5\n1208\n\n\n",
        "g;y\na;15,77\n;\nb;-20,5\nc;1 208\n",
        "sep=;\ng;y\na;15.77\nb;-20.5\nc;1'208\n",
        "g\ty\t\na, b\t15.77\t\nb\t-20.5\t\nc\t1208\t\n",
        "g    y\na   15.77\nb  -20.5\nc 1208\n",
        "Speeds,\nOperator,Ann\n,\ng,y\na,15.77\nb,-20.5\nc,1208\n",
        ",y\n0,15.77\n1,-20.5\n2,1208\n",
        "tags,y\na;b,15.77\nc;d,-20.5\ne;f,1208\n",
        ",0\n0,15.77\n1,-20.5\n2,1208\n",
        '"","y"\n"1",15.77\n"2",-20.5\n"3",1208\n',
        '"y"\n"1" 15.77\n"2" -20.5\n"3" 1208\n',
        '"g"\t"y"\n"1"\t"a"\t15.77\n"2"\t"b"\t-20.5\n"3"\t"c"\t1208\n',
        "g,y\na,15.77\nb,-20.5\nc,1208\n\nTotal,1203.27\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_values(saved, text):
    assert load_data(saved(text)).sample(None).values.tolist() == Y


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('y\n"1,234"\n987\n', r"row 2 \(`1,234`\) could be 1.234 or 1234"),
        ("g;y\na;1.234\nb;2.500\n", "could be 1.234 or 1234"),
        ("y\n987\n1.024\n", r"row 3 \(`1.024`\) could be"),
        ("y\n1.5\n2,5\n", r"point in row 2 \(`1.5`\) and a decimal comma in row 3"),
        ("15,77\n20,5\n", "no header"),
        ("weight, kg\n15,77\n20,5\n", "two columns, or one column `weight, kg`"),
        ("0\n1.5\n2.0\n", "the header that pandas gives"),
        ("y\n<0.5\n2\n3\n", "`<0.5` in row 2"),
        ("<0.5\n2\n3\n", "`<0.5` in row 1"),
        ("y\n1 kg\n2 kg\n", "`1 kg` in row 2 and `2 kg` in row 3"),
        ("y\nbdl\n2\n3\n", "could each be the header"),
        ("y\n1\ninf\n", "`inf` in row 3"),
        ("y\n1\n2\n\ny\n3\n4\n", "`y` in row 5"),
        ('y\n""\n1\nNA\n2\n""\n', "missing in rows 2, 4 and 6.*--drop-missing"),
        ("g,y\na,1\nb\nc,3\nd,4\n", "missing in row 3"),
        ("g,y\na,1,5\nb,2\n", "more cells than its header's 2 in row 2"),
        ("g,y\na,1\nb,2\nMean,1.5\n", r"summary .* row 4 \(`Mean`\)"),
        ("y\n1\n2\n3\n4\n5\n15\n", "summary .* row 7"),
        ("g,y\na,1\nb,2\nc,6\n\nMean,3\nMin,1\n", r"row 6 \(`Mean`\) and row 7 \(`Min`\)"),
        ("g,y\na,1\nb,2\nc,6\nMax,6\n", r"row 5 \(`Max`\)"),
        ("g,y\nTotal,9\na,1\nb,2\nc,6\n", r"row 2 \(`Total`\)"),
        ("g,y\na,1\nb,2\nSubtotal,3\nc,6\nd,1\nSubtotal,7\n", r"row 4 \(`Subtotal`\)"),
        ("g;y\na;1,1\nb;2,2\nc;6,1\nKeskiarvo;3,13\n", r"row 5 \(`Keskiarvo`\)"),
        ("g,y\na,1\nb,2\nc,6\n\nYhteensä,9\n", r"row 6 \(`Yhteensä`\)"),
        ("# plot and yield\n7,12\n9,15\n", "one column with decimal commas, or two columns"),
        ("Yield by plot\n1,12\n2,15\n3,11\n", "one column with decimal commas, or two columns"),
        ("y\n101 102\n99 104\n103\n", "`101 102` could be several numbers"),
        ("day,rate\n1,5%\n2,7%\n", "`day` and `rate`. Choose one with --column"),
        ("day,price\n1,CHF 5\n2,CHF 7\n", "`day` and `price`. Choose one with --column"),
        ("# from rstan\nN <- 2\ny <-\nc(1, 2)\n", "R's dump format.*write_stan_json"),
        ('g,y\na,1\n"b,2\nc,3\n', "Row 3 of d.csv cannot be read"),
        ("x,y\n1,2\n3,4\n", "several numeric columns: `x` and `y`"),
        ("y\n", "no rows"),
        ("\n", "is empty"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        load_data(saved(text)).sample(None)


def test_rows_are_the_files_own_and_what_is_left_out_is_said(saved):
    data = load_data(saved("Speeds\n\nSpeed Now\n1.5\n\n2.5\n"))
    assert list(data.sample("speed_now").rows) == ["row 4", "row 6"]
    assert data.table.notes == (
        "The header of d.csv is row 3. Left out above it: row 1.",
        "Skipped as empty in d.csv: row 5. Write NA for a missing value.",
    )


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("name,y\nAnn,3\nBo,5\nMax,4\n", [3, 5, 4]),
        ("y\n1\n2\n6\n3\n", [1, 2, 6, 3]),
        ("rating,y\npoor,1\naverage,7\ngood,9\n", [1, 7, 9]),
        ("y\n1 024\n2 500\n", [1024, 2500]),
        ("y\n1\u00a0124\n2\u00a0500\n", [1124, 2500]),
        ("Gewicht in kg\n71,5\n80,2\n64,9\n", [71.5, 80.2, 64.9]),
        ("day,y\n2024-01-05,1\n6 Jan 2024,2\n07/01/2024,4\n", [1, 2, 4]),
    ],
)
def test_what_only_resembles_a_doubtful_table_is_read(saved, text, values):
    assert load_data(saved(text)).sample(None).values.tolist() == values


@pytest.mark.parametrize(("encoding", "named"), [("cp1252", "Windows-1252"), ("utf-16", "UTF-16"), ("utf-8", None)])
@pytest.mark.parametrize(("name", "label"), [("µg", "Müller"), ("°C", "Genève"), ("à", "€")])
def test_an_encoding_keeps_its_letters_and_is_noted(saved, encoding, named, name, label):
    data = load_data(saved(f"site;{name}\r\n{label};1,5\r\n{label};2\r\n".encode(encoding)))
    assert data.groups("site")[label].sample(name).values.tolist() == [1.5, 2]
    assert [named in note for note in data.table.notes] == ([True] if named else [])


@pytest.mark.parametrize(
    ("suffix", "write", "options"),
    [
        ("dta", pyreadstat.write_dta, {}),
        ("sav", pyreadstat.write_sav, {"missing_ranges": {"y": [-99]}}),
        ("zsav", pyreadstat.write_sav, {"missing_ranges": {"y": [-99]}, "compress": True}),
    ],
)
def test_stata_and_spss(tmp_path, suffix, write, options):
    frame = pd.DataFrame({"site": [1.0, 1, 1, 2], "y": [*Y, -99 if options else np.nan]})
    write(frame, tmp_path / f"d.{suffix}", variable_value_labels={"site": {1: "north", 2: "south"}}, **options)
    groups = load_data(tmp_path / f"d.{suffix}").groups("site")
    assert groups["1"].sample(None).values.tolist() == Y
    with pytest.raises(InputError, match="missing in row 4"):
        groups["2"].sample(None)


@pytest.mark.parametrize(("name", "advice"), [("d.data.R", "source"), ("d.rds", "write.csv")])
def test_files_of_r_get_a_way_to_convert_them(saved, name, advice):
    with pytest.raises(InputError, match=advice):
        load_data(saved("N <- 1\n", name))


@pytest.mark.parametrize(
    ("value", "message"),
    [("[" * depth + "]" * depth, "nested") for depth in (40, 600, 100_000)]
    + [(f"[1, {'9' * digits}]", "beyond 1e308") for digits in (400, 5000)],
    ids=range(5),
)
def test_json_that_is_too_deep_or_too_large(saved, value, message):
    with pytest.raises(InputError, match=message):
        load_data(saved(f'{{"y": {value}}}', "d.json"))


@pytest.mark.parametrize("kind", [list, lambda y: {"y": y}, lambda y: pd.Series(y, dtype=object)])
@pytest.mark.parametrize("digits", [400, 5000])
def test_huge_integers_in_objects(kind, digits):
    with pytest.raises(InputError, match="beyond 1e308"):
        load_data(kind([1, 10**digits])).sample(None)


def test_another_column_settles_the_decimal_mark(saved):
    assert load_data(saved("x;y\n0,5;1,234\n1;2,000\n")).sample("y").values.tolist() == [1.234, 2.0]


def test_an_unknown_or_repeated_column(saved):
    data = load_data(saved("weight,y,y\n1,2,3\n4,5,6\n"))
    with pytest.raises(InputError, match="Did you mean `weight`"):
        data.sample("wieght")
    with pytest.raises(InputError, match="several columns that could be `y`"):
        data.sample("y")


def test_groups_keep_labels_order_rows_and_the_tables_notation(saved):
    groups = load_data(saved("id;y\n007;1,234\n7;2,5\n007;3,000\nNA;oops\n")).groups("ID")
    assert list(groups) == ["007", "7", "NA"]
    sample = groups["007"].sample(None)
    assert (sample.name, sample.values.tolist(), list(sample.rows)) == ("y", [1.234, 3.0], ["row 2", "row 4"])
    assert len({group.checksum for group in groups.values()}) == 3
    with pytest.raises(InputError, match="`oops` in row 5"):
        groups["NA"].sample(None)


def test_groups_whose_labels_look_alike_are_noted(saved):
    groups = load_data(saved("g,y\nnorth,1\nNorth.,2\nnorth,3\n")).groups("g")
    assert "`north` and `North.` differ only" in groups["north"].table.notes[0]


def test_rows_without_a_group(saved):
    data = load_data(saved("g,y\na,1\n,2\na,3\n"))
    with pytest.raises(InputError, match="`g` is empty in row 3"):
        data.groups("g")
    assert data.groups("g", drop_missing=True)["a"].sample(None).values.tolist() == [1, 3]


def test_workbooks(tmp_path):
    path = tmp_path / "book.xlsx"
    frame = pd.DataFrame({"stored": [1.234, 2.5], "typed": ["0,5", "1,5"], "marked": ["1.500", "12"]})
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["words"]}).to_excel(book, sheet_name="Read me", index=False)
        frame.to_excel(book, sheet_name="May", startrow=2, startcol=1)
    data = load_data(path)
    assert [data.sample(name).values.tolist() for name in frame] == [[1.234, 2.5], [0.5, 1.5], [1500, 12]]
    assert np.array(data.sample("stored").rows).tolist() == ["row 4", "row 5"]

    with pd.ExcelWriter(path, mode="a") as book:
        pd.DataFrame({"y": Y}).to_excel(book, sheet_name="June", index=False)
    with pytest.raises(InputError, match=r"`May` and `June`\. Choose one with --sheet"):
        load_data(path)
    with pytest.raises(InputError, match="no sheet `July`"):
        load_data(path, sheet="July")
    assert load_data(path, sheet="june").sample(None).values.tolist() == Y
    assert load_data(path, sheet="June").checksum != load_data(path, sheet="May").checksum


def test_parquet(tmp_path):
    pd.DataFrame({"g": ["007", "b", "007"], "y": Y}).set_index("g").to_parquet(tmp_path / "d.parquet")
    sample = load_data(tmp_path / "d.parquet").groups("g")["007"].sample(None)
    assert (sample.values.tolist(), list(sample.rows)) == ([15.77, 1208], ["row 1", "row 3"])


@pytest.mark.parametrize("name", ["d.xlsx", "d.xls", "d.parquet", "d.json", "d.dta", "d.sav", "d.csv"])
def test_a_damaged_file_is_bad_input(saved, name):
    with pytest.raises(InputError, match=name):
        load_data(saved(b"PK\x03\x04\0\0", name))


def test_stan_json(saved):
    sample = load_data(saved('\ufeff{"N": 2, "x": [0, 1], "y": [1.234, 3]}', "d.json")).sample(None)
    assert (sample.values.tolist(), list(sample.rows)) == ([1.234, 3], ["y[1]", "y[2]"])
    with pytest.raises(InputError, match="`y` more than once"):
        load_data(saved('{"y": [1], "y": [2]}', "d.json"))


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, lambda y: pd.DataFrame({0: y}), lambda y: {"y": y}])
def test_objects(kind):
    assert load_data(kind(Y)).sample(None).values.tolist() == Y


@pytest.mark.parametrize(
    "data", [[1, None, 3], np.ma.array([1, 2, 3], mask=[0, 1, 0]), pd.Series([1, pd.NA, 3], dtype="Int64")]
)
def test_missing_values_in_objects(data):
    with pytest.raises(InputError, match="missing in row 1"):
        load_data(data).sample(None)


@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_ROWS", "MOST_CELLS"])
def test_limits(saved, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="the limit is"):
        load_data(saved("y\n1\n2\n3\n"))


def test_importing_is_light():
    code = "import sys, stancompare.inputs.data, stancompare.request.comparison_file; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"scipy.stats", "python_calamine", "pyarrow.parquet"} & set(loaded)


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(-(10**12), 10**12))
def test_numbers_survive_either_notation(value, cents):
    assert number(repr(value)) == number(repr(value).replace(".", ","), ",") == value
    grouped = f"{cents / 100:,.2f}"
    assert number(grouped) == number(grouped.translate(str.maketrans(",.", ".,")), ",") == cents / 100


@given(
    st.lists(st.integers(-(10**7), 10**7), min_size=2, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from(["", "A title, with a comma\n\n"]),
    st.booleans(),
    st.booleans(),
)
def test_what_pandas_writes_is_read_back(saved, cents, separator, decimal, title, index, labels):
    frame = pd.DataFrame({"y": np.array(cents) / 100} | ({"g": 'a, "b"; c'} if labels else {}))
    text = title + frame.to_csv(sep=separator, decimal=decimal, index=index, lineterminator="\r\n")
    assert load_data(saved(text)).sample(None).values.tolist() == frame["y"].tolist()


@given(st.lists(st.sampled_from([*'01,;.\t\n\n" -', "y", "NA", "Total"]), max_size=25).map("".join))
def test_any_text_gives_numbers_or_a_message(saved, text):
    try:
        sample = load_data(saved(text)).sample(None)
    except InputError:
        return
    assert np.isfinite(sample.values).all() and len(sample.values) == len(sample.rows)


def test_a_number_that_repeats_those_above_with_more_digits_is_not_their_mean(tmp_path):
    (path := tmp_path / "versions.csv").write_text("version,y\n3.1,5\n3.1,9\n3.1,2\n3.1,7\n3.10,4\n")
    assert len(load_data(path).table) == 5
