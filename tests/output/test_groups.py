import csv

from output import variants

from stancompare.output import saved

READ_AS_SOMETHING_ELSE = ["007", "1e5", "=1+1", "+1", "-x", "@x", "MARCH1", "1/2", "true", "\t=1", "September 2024"]


def test_labels_stay_text_in_a_spreadsheet(nb10_result, tmp_path):
    result = variants.grouped(nb10_result, [*READ_AS_SOMETHING_ELSE, "Malmö, north"], ["flat"])
    result.save(tmp_path)
    with (tmp_path / saved.TABLE).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["group"] for row in rows] == [*(f"'{one}" for one in READ_AS_SOMETHING_ELSE), "Malmö, north", "flat"]
    assert float(rows[0]["log_bf_student_t_vs_normal"]) == nb10_result.bayes_factors[0].log_bf
    assert float(rows[0]["log_evidence_normal"]) < 0
    assert (rows[-1]["log_bf_student_t_vs_normal"], rows[-1]["problem"]) == ("", "Every value is 1.")
    assert list(result.table()["group"]) == result.labels


def test_the_summary_counts_every_group(nb10_result):
    text = " ".join(str(variants.grouped(nb10_result, list(map(str, range(50))), ["flat"])).split())
    assert "Of the 51 groups of `site`, the data favour `student_t` in 50. There is no Bayes factor for 1." in text
    assert "The first 40 of 51 groups are shown" in text


def test_a_group_s_warning_of_a_missing_slope_is_shown(nb10_result):
    warned = nb10_result.model_copy(update={"verdict": ["The effect of `x` varies."], "verdict_kinds": ["slopes"]})
    text = " ".join(str(variants.grouped(warned, ["north", "south"])).split())
    assert "missing in `north` and `south`. For `north`: The effect of `x` varies." in text
