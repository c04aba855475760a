import numpy as np
import pytest
from helpers import binary, samples_table

from shortcut_audit.audits.shortcut.audit import Run
from shortcut_audit.audits.shortcut.checks import marker_findings, pretraining_overlaps
from shortcut_audit.audits.shortcut.scores import shortcut_scores
from shortcut_audit.audits.shortcut.steps.scoring import KEYS, score_rows
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.edits.config import CONTROL, Rates
from shortcut_audit.study.schema import Study


def finding(followed, positives=50):
    """Each seed follows the marker in a share of the images, or opposes it in a negative one."""
    labels = np.repeat([1, 0], [positives, 50])
    test, bootstrap = samples_table(labels), Bootstrap(range(len(labels)), 0)
    scored = {}
    for seed, share in enumerate(followed):
        for rates, reach in ((CONTROL, 0), (Rates(100, 0), abs(share))):
            swayed = np.arange(len(labels)) % 10 < 10 * reach
            clean, marked = (binary(np.where(swayed, a, labels)) for a in (share < 0, share > 0))
            scored[Run("m", seed, "side", rates)] = shortcut_scores(
                test, clean, marked, 1, bootstrap
            )
    (found,) = marker_findings(
        summary_table(score_rows(scored, 0), KEYS), Rates(100, 0), "ill", 0.1
    )
    return found.reason


@pytest.mark.parametrize(
    ("followed", "verdict"),
    [
        ([1], "“m” leans on it: reliance is 1.00, against"),
        ([0], "“m” is not shown to lean on it"),
        ([-0.5], "“m” takes it as a sign of the other classes"),
        ([1, 1, 0.4], "“m” leans on it in 3 of 3 seeds: reliance is 0.80"),
        ([1, 0], "“m” leans on it in 1 of 2 seeds"),
    ],
)
def test_the_verdict_follows_the_scores(followed, verdict):
    assert verdict in finding(followed)


def test_too_few_cases_are_no_acquittal():
    assert "cannot be judged" in finding([1], positives=2)


def test_weights_that_may_have_seen_the_test_images_leave_a_question_open():
    chest = {"name": "chest", "arch": "xrv/densenet121-res224-all", "pretrained": True}
    study = Study(name="s", dataset={"format": "phantom"}, models=[chest, {"name": "plain"}])
    (question,) = pretraining_overlaps(study.audit("shortcut"))
    assert question.model == "chest"
    assert "public chest X-rays" in question.what
