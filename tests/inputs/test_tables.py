import subprocess
import sys

import numpy as np
import pandas as pd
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
        ("g,y\na,1\nb,2\nMean,1.5\n", r"Row 4 of d.csv \(`Mean`\)"),
        ("y\n1\n2\n3\n4\n5\n15\n", "Row 7 of d.csv holds the sum"),
        ('g,y\na,1\n"b,2\nc,3\n', "Row 3 of d.csv cannot be read"),
        ("x,y\n1,2\n3,4\n", "several numeric columns: `x` and `y`"),
        ("g,y\nMüller,1\n".encode("cp1252"), "Line 2 of d.csv is not UTF-8"),
        ("y\n", "no rows"),
        ("\n", "is empty"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        load_data(saved(text)).sample(None)


def test_rows_are_the_files_own_and_what_is_left_out_is_said(saved):
    data = load_data(saved("Speeds\n\nSpeed Now\n1.5\n\n2.5\n"))
    assert data.sample("speed_now").rows == ["row 4", "row 6"]
    assert data.table.notes == (
        "The header of d.csv is row 3. Left out above it: row 1.",
        "Skipped as empty in d.csv: row 5. Write NA for a missing value.",
    )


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
    assert (sample.name, sample.values.tolist(), sample.rows) == ("y", [1.234, 3.0], ["row 2", "row 4"])
    assert len({group.checksum for group in groups.values()}) == 3
    with pytest.raises(InputError, match="`oops` in row 5"):
        groups["NA"].sample(None)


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
    assert data.sample("stored").rows == ["row 4", "row 5"]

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
    assert (sample.values.tolist(), sample.rows) == ([15.77, 1208], ["row 1", "row 3"])


@pytest.mark.parametrize("name", ["d.xlsx", "d.xls", "d.parquet", "d.json", "d.rds", "d.csv"])
def test_a_damaged_file_is_bad_input(saved, name):
    with pytest.raises(InputError, match=name):
        load_data(saved(b"PK\x03\x04\0\0", name))


def test_stan_json(saved):
    sample = load_data(saved('\ufeff{"N": 2, "x": [0, 1], "y": [1.234, 3]}', "d.json")).sample(None)
    assert (sample.values.tolist(), sample.rows) == ([1.234, 3], ["y[1]", "y[2]"])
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
    code = "import sys, stancompare.inputs.data, stancompare.inputs.comparison_file; print(*sys.modules)"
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
