"""A forecast is judged on decisions too, and gives way to a measurement."""

import numpy as np
import pandas as pd
import pytest
from helpers import binary, samples_table
from scipy.special import expit

from shortcut_audit.audits.stress.checks import Results, evaluate, stress_findings
from shortcut_audit.audits.stress.forecasts import stress_results, summary_of
from shortcut_audit.audits.stress.scores import Outputs, Resampling, Scorer
from shortcut_audit.audits.stress.validity import failure_reasons_by_model
from shortcut_audit.core.limits import Limits
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.generators.validity import check_limit
from shortcut_audit.study.schema import Study

SHIFT, COUNT = Shift(attribute="site", source="A", target="B"), 2000
KEPT = {"metric": "label_kept", "value": 0.9, "low": 0.8, "high": 1}


def tables(forecast, real, check=KEPT, labelled=COUNT):
    """Each of the two is how much signal is lost and how far all scores rise."""
    samples, random = samples_table([0, 1] * COUNT), np.random.default_rng(0)
    source, target = samples[:COUNT], samples[COUNT:]
    noise = random.normal(size=(2, COUNT))

    def outputs(rows, own, lost=0, lift=0):
        return Outputs(
            rows, binary(expit((2 - lost) * np.tile([-0.5, 0.5], COUNT // 2) + own + lift))
        )

    target = target.assign(label=target["label"].where(np.arange(COUNT) < labelled))
    made = {
        "counterfactual": outputs(source, noise[0], *forecast),
        "real": outputs(target, noise[1], *real),
    }

    def read(test, generator=None):
        return made.get(test, outputs(source, noise[0]))

    scorer = Scorer.of(Resampling.of(samples, 0), read("source"), read("validation"), 0.1)
    results = pd.DataFrame(stress_results(scorer, read, [], ["g"]))
    checks = pd.DataFrame(
        [{"doubt": None, "reason": None} | check_limit(check, "it hides", least=0.5)]
    )
    near = KEPT | {"metric": "distance_closed", "model": "m", "n": COUNT, "reason": None}
    checks, realism = checks.assign(generator="g"), pd.DataFrame([near]).assign(generator="g")
    summary = summary_of(
        results.assign(model="m", seed=0, shift="s"), failure_reasons_by_model(checks, realism), 0
    )
    return summary, checks, realism


def findings(*arguments, **options):
    return list(stress_findings(SHIFT, *tables(*arguments, **options), Limits()))


@pytest.mark.long
def test_a_forecast_of_false_positives_fails_where_the_labels_are_too_few_to_decide():
    found = findings((0, 2), (0, 0.3), labelled=40)[0]
    assert (found.verdict, found.details["metric"]) == ("fail", "fpr_change")
    assert found.details["value"] == pytest.approx(0.66, abs=0.03)
    assert "This is a forecast" in found.reason
    assert found.advice.startswith("Label more of the target's images")
    assert findings((0, 2), (0, 0.3))[0].details["basis"] == "real images"


@pytest.mark.long
def test_a_measured_loss_asks_for_no_labels_and_for_more_images_of_both_domains():
    assert findings((0, 0), (0.9, 0))[0].advice.startswith("Retrain with images of the target")
    found = findings((0, 0), (0.35, 0))[0]
    assert found.verdict == "inconclusive"
    reach, margin = (found.details["value"] - found.details[end] for end in ("low", "least"))
    assert found.details["more_cases"] >= 2 * COUNT * ((reach / margin) ** 2 - 1)


def test_a_target_without_labels_is_left_to_the_estimate_for_a_new_site():
    assert {found.role for found in findings((0, 2), (0, 2), labelled=0)} == {"evidence"}


@pytest.mark.long
@pytest.mark.parametrize(
    ("forecast", "real", "verdict"), [((0.2, 0), (0.9, 0), "fail"), ((0, 2), (0, 0), "pass")]
)
def test_a_measurement_overrides_a_forecast(forecast, real, verdict):
    found = findings(forecast, real)[0]
    assert (found.verdict, found.details["basis"]) == (verdict, "real images")
    assert f"overrides a forecast that would {({'pass', 'fail'} - {verdict}).pop()}" in found.reason


@pytest.mark.long
@pytest.mark.parametrize(
    ("numbers", "of_edit"),
    [
        ((0.55, 0.1, 0.9), "inconclusive"),
        ((np.nan,) * 3, "inconclusive"),
        ((0.2, 0.1, 0.3), "fail"),
    ],
)
def test_an_edit_that_is_not_shown_to_work_neither_passes_nor_fails_the_model(numbers, of_edit):
    check = KEPT | dict(zip(("value", "low", "high"), numbers, strict=True))
    forecast, edit, _ = findings((0, 0), (0, 0), check, labelled=40)
    assert (forecast.verdict, edit.verdict, edit.role) == ("inconclusive", of_edit, "evidence")


@pytest.mark.long
@pytest.mark.parametrize(
    ("negatives", "threshold", "lost", "verdict"),
    [
        (10, None, 0, "pass"),
        (9, None, 0, "inconclusive"),
        (9, None, 1, "fail"),
        (9, 0.5, 0, "pass"),
    ],
)
def test_a_threshold_from_too_few_images_cannot_pass_a_model(negatives, threshold, lost, verdict):
    model = {"name": "m", "hub": "owner/m", "threshold": threshold} if threshold else {"name": "m"}
    study = Study(name="s", dataset={"format": "phantom"}, shifts=[SHIFT], models=[model])
    summary, checks, realism = (t.assign(shift=SHIFT.key) for t in tables((0, 0), (lost, 0)))
    unused = dict.fromkeys(["agreement", "artefacts", "prevalence", "flips", "components"], checks)
    results = Results(summary=summary, checks=checks, realism=realism, **unused)
    validation = samples_table([0] * negatives + [1] * 20, "val", site="A")
    found = evaluate(study.audit("stress"), Cohort(validation), results).findings.iloc[0]
    assert (found["check"], found["verdict"]) == ("forecast", verdict)
    has_doubt = negatives == 9 and not threshold
    assert ("only 9 negative validation" in found["reason"]) == has_doubt
    assert ("more validation images" in str(found["advice"])) == has_doubt
