import numpy as np
import pandas as pd
import pytest
import torch
from flipping import COHORT, COUNT, SAMPLES, outcome, raised, swapped
from helpers import binary, samples_table
from worlds import network, world

from shortcut_audit.api import audit
from shortcut_audit.audits.review.report.tables import sensitivity_table
from shortcut_audit.audits.review.stopping import EditedSample, score_until_settled
from shortcut_audit.core.limits import Criteria
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.edits.config import Perturbations, Spread
from shortcut_audit.edits.words import edit_words
from shortcut_audit.models.classifier import Classifier

HARMLESS = dict.fromkeys(["gamma=2", "gamma=0.5", "hue=0.1", "noise=0.1", "jpeg=50"], (raised, 0))


def test_harmless_edits_pass_on_a_fifth_of_the_images():
    (finding,), counts = outcome(HARMLESS, 0)
    assert finding.verdict == "pass"
    assert set(counts) == {80}


def test_the_strongest_edit_clears_the_weaker_ones_that_go_its_way():
    edits = {"blur=1": (raised, 0.01), "blur=2": (raised, 0.03), "blur=-1": (raised, 0.01)}
    (finding,), counts = outcome(edits, 0)
    assert finding.verdict == "pass"
    assert "cleared by the strongest" in finding.reason
    assert counts["blur=1"] == 40 < counts.drop("blur=1").min()


@pytest.mark.parametrize("seed", range(5))
def test_a_weak_edit_that_does_more_than_the_strong_one_fails_by_itself(seed):
    (finding,), counts = outcome({"blur=1": (raised, 0.2), "blur=2": (raised, 0)}, seed)
    assert (finding.verdict, finding.details["test"]) == ("fail", "blur=1")
    assert counts["blur=1"] == COUNT


def test_once_a_pass_is_ruled_out_only_edits_that_may_fail_go_on():
    edits = {"blur=2": (raised, 0.1), "gamma=2": (raised, 0.04), "hue=0.1": (raised, 0.04)}
    ((finding,), counts), ((whole,), _) = (outcome(edits, 0, stops) for stops in (True, False))
    assert finding.verdict == "inconclusive"
    assert finding.details == whole.details
    assert counts["blur=2"] == COUNT
    assert counts.drop("blur=2").max() <= 80


def test_one_sure_failure_stops_the_others_and_is_measured_on_all_images():
    edits = HARMLESS | {"blur=2": (raised, 0.45)}
    ((finding,), counts), ((whole,), _) = (outcome(edits, 0, stops) for stops in (True, False))
    assert counts.tolist() == [40] * 5 + [COUNT]
    assert (finding.verdict, finding.details) == ("fail", whole.details)
    assert "stopped early" in finding.reason


def test_each_marker_is_settled_by_itself():
    findings, counts = outcome({"marked-a": (raised, 0.45), "marked-b": (raised, 0)} | HARMLESS, 0)
    assert [finding.verdict for finding in findings] == ["fail", "pass", "pass"]
    assert counts.tolist() == [COUNT] + [80] * 6


@pytest.mark.long
@pytest.mark.parametrize("edit", [(raised, 0.1), (swapped, 0.15)])
def test_at_the_limit_stopping_hardly_ever_changes_the_verdict(edit):
    verdicts = np.array(
        [
            [outcome({"blur=2": edit}, seed, stops)[0][0].verdict for stops in (True, False)]
            for seed in range(40)
        ]
    )
    assert (verdicts[:, 0] != verdicts[:, 1]).sum() <= 1
    assert ((verdicts[:, 0] == "fail") <= (verdicts[:, 1] == "fail")).all()


@pytest.mark.long
@pytest.mark.parametrize("stop_early", [True, False])
def test_an_audit_shows_each_image_once_and_then_few_edited_ones(stop_early):
    known, model, shown = world(800), network(), []
    model.register_forward_pre_hook(lambda _, inputs: shown.extend(inputs[0].flatten(1)))
    options = {"stop_early": stop_early, "heat_maps": 0, "progress": False}
    options["perturbations"] = dict(Perturbations())
    result = audit(model, known.images, known.labels, output="logits", **options)
    originals = {image.tobytes() for image in (torch.from_numpy(known.images) / 255).numpy()}
    unedited = sum(image.numpy().tobytes() in originals for image in shown)
    # A few more images try the model out. Six of the 35 tests leave a grey image as it is.
    assert 800 <= unedited < 850
    assert (len(shown) < 800 + 29 * 200) == stop_early == (len(shown) < 800 + 29 * 400)
    assert (result.summary.query("metric == 'flipped'")["n"].min() < 400) == stop_early


def test_edits_stop_by_the_threshold_that_the_review_chooses():
    """No score is near 0.5, where every edit would look harmless."""
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    levels = 100 + 40 * labels + random.integers(-25, 26, 400)
    images = np.broadcast_to(levels[:, None, None], (400, 32, 32)).astype(np.uint8)
    result = audit(
        lambda batch: 4 * batch[..., 8, 8] - 8,
        images,
        labels,
        output="logits",
        perturbations={kind: [] for kind, _ in Perturbations()} | {"brightness": [1.04]},
        discovery=False,
        progress=False,
    )
    flipped = result.summary.query("metric == 'flipped' and test == 'brightness=1.04'").iloc[0]
    assert flipped["threshold"] < 0.01 < 0.05 < flipped["value"]
    assert flipped["n"] == 400


@pytest.mark.long
def test_a_look_may_hold_no_label_of_a_rare_task():
    known = world(400)
    for start in range(0, 120, 12):
        rare = np.full(400, np.nan)
        rare[start : start + 12] = [0, 1] * 6
        result = audit(
            lambda batch: 20 * (batch.mean(dim=(1, 2, 3)) - 0.35)[:, None].expand(-1, 2),
            known.images,
            pd.DataFrame({"common": known.labels, "rare": rare}),
            **{"output": "logits", "discovery": False, "heat_maps": 0, "progress": False},
            perturbations={kind: [] for kind, _ in Perturbations()},
        )
        marker = result.findings.query("check == 'marker' and task == 'rare'")
        assert marker["verdict"].item() != "pass"


def test_the_report_gives_each_edit_its_own_number_of_images():
    known = world(800)
    result = audit(network(), known.images, known.labels, output="logits", progress=False)
    table, _ = sensitivity_table(result.summary.query("model == 'model'"))
    counts = result.summary.query("metric == 'flipped'").set_index("test")["n"]
    shown = {row[0]: int(row[1]) for row in table.rows[1:]}
    assert shown == counts.rename(edit_words)[list(shown)].to_dict()
    assert edit_words(result.findings.query("check == 'perturbation'")["test"].item()) in shown


def test_a_weak_edit_is_not_cleared_on_images_that_lack_the_rare_class():
    """The weaker edit hides all 20 positives, of which the first look has none."""
    later = np.random.default_rng(0).permutation(COUNT)[-20:]
    labels = np.isin(np.arange(COUNT), later).astype(int)
    cohort, before = Cohort(samples := samples_table(labels)), binary(0.1 + 0.8 * labels)
    after = {"rotation=90": binary(np.full(COUNT, 0.1)), "rotation=180": before}
    looks = EditedSample(samples, lambda test, positions: after[test][positions])
    score_until_settled(looks, [*after], cohort, Classifier("m", before, 0.5), Criteria())
    assert looks.is_whole("rotation=90")


@pytest.mark.parametrize(("every", "images"), [(COUNT, 40), (5, 120), (1, 40)])
def test_a_strength_beyond_real_images_gets_more_only_while_its_break_is_in_doubt(every, images):
    """One decision in `every` flips, in the order of the looks."""
    scores, order = 0.1 + 0.8 * (np.arange(COUNT) % 2), np.random.default_rng(0).permutation(COUNT)
    after = binary(np.where(np.isin(np.arange(COUNT), order[::every]), 1 - scores, scores))
    looks = EditedSample(SAMPLES, lambda _, positions: after[positions])
    model, spread = Classifier("m", binary(scores), 0.5), Spread(edges={"noise>0": ("noise", 0)})
    score_until_settled(looks, ["noise=0.05"], COHORT, model, Criteria(), spread)
    assert looks.count("noise=0.05") == images
