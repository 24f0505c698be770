"""A failure of a later analysis costs only that analysis."""

import pytest

from stancompare.request import make_request


def with_failing_predictions(tools, model, settings, error):
    from unittest.mock import patch

    from stancompare.run import job
    from stancompare.stan.toolchain import Machine

    with patch.object(job, "predict", side_effect=error):
        return job.run_job(model, settings, {}, Machine(tools, settings.seed)).record


@pytest.mark.parametrize(
    ("error", "code"),
    [(PermissionError(), "analysis-interrupted"), (ValueError("no OSError"), "analysis-failed")],
)
def test_a_passing_failure_has_a_code_of_its_own(in_worker, speeds, error, code):
    request = make_request("normal", {"data": speeds})
    record = in_worker(with_failing_predictions, request.prepare(request.load())[0][0], request.settings, error)
    assert record.evidence.status == "ok"
    assert [finding.code for finding in record.findings if finding.code.startswith("analysis")] == [code]
