"""Where an entry of `log_lik` holds several observations, the results speak of groups."""

import pytest
from regression import PROGRAM, columns, data

import stancompare
from stancompare.output import methods
from stancompare.output.tables import evidence as tables


@pytest.fixture(scope="module")
def compared(stan_file):
    def run(small_groups, large_groups):
        def constants(size, *scales):
            return {"constants": columns(*scales) | {"G": 24 // size, "group": data(size)["group"].tolist()}}

        per_model = {"small": constants(small_groups, 1), "large": constants(large_groups, 1, 1)}
        paths = [stan_file(PROGRAM, name) for name in per_model]
        return stancompare.compare(paths, {"N": 24, "y": data()["y"]}, per_model=per_model, progress=False)

    return run


@pytest.mark.slow
def test_groups_are_shown_as_groups(compared):
    result = compared(3, 3)
    loo = result.models["small"].posterior["loo"]
    assert loo["label"].to_numpy()[1] == "group 2 (y[4] and 2 more)"
    assert [entry.value for entry in result.influential] == [None] * 5
    (note,) = [finding for finding in result.models["small"].findings if finding.code == "loo-by-groups"]
    assert "8 groups" in note.message and "24 observations" in note.message
    assert "whole groups" in result.verdict[0] and "whole groups" in methods.paragraph(result.run, [result])
    assert tables.influential(result).title.startswith("Groups")
    assert result.figure("loo_differences").axes[0].get_xlabel().startswith("group")


@pytest.mark.slow
def test_groups_and_single_observations_do_not_share_a_panel(compared):
    result = compared(1, 3)
    assert [axes.get_xlabel().split(",")[0] for axes in result.figure("pareto_k").axes] == ["observation", "group"]
    assert "loo-by-groups" not in [finding.code for finding in result.models["small"].findings]
