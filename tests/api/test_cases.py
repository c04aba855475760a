"""Models of several views, of further inputs and of embeddings, and ensembles."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.special import expit
from torch import nn
from worlds import PLAIN, fair, network, reads_the_dot, world

from shortcut_audit.api import AuditError, audit, audit_predictions, monitor, repair
from shortcut_audit.audits.discovery import run as discovery

QUICK = PLAIN | {"discovery": False, "threshold": 0.5}
DOT = {"markers": [{"position": [0.17, 0.14]}], "edited_images": 160}
KNOWN = world(320, (0, 0))
OTHER = KNOWN.images[::-1]


def verdict(result, check):
    return result.findings.query("check == @check")["verdict"].item()


def as_batch(images):
    return torch.tensor(images[:, None] / 255).float()


def scores_of(result):
    return result.tables["cases"]["score"].to_numpy()


def by_name(mlo, cc):
    return fair(cc) + reads_the_dot(mlo) - fair(mlo)


def stacked(views):
    return by_name(views[:, 1], views[:, 0])


@pytest.mark.parametrize("model", [by_name, stacked, lambda first, second: by_name(second, first)])
def test_views_reach_the_model_by_name_stacked_or_in_order(model):
    result = audit(model, {"CC": KNOWN.images, "MLO": OTHER}, KNOWN.labels, **QUICK)
    assert scores_of(result) == pytest.approx(fair(as_batch(KNOWN.images)).sigmoid(), abs=1e-5)


def test_views_whose_names_contradict_their_positions_are_refused():
    with pytest.raises(AuditError, match="Give each view the name of its parameter"):
        audit(by_name, {"cc": KNOWN.images, "side": OTHER}, KNOWN.labels, **QUICK)


@pytest.mark.parametrize(("edited", "expected"), [(None, "fail"), ("mlo", "fail"), ("cc", "pass")])
def test_an_edit_goes_to_one_view_or_to_all(edited, expected):
    views = {"cc": KNOWN.images, "mlo": OTHER}
    result = audit(by_name, views, KNOWN.labels, edited_views=edited, **QUICK | DOT)
    assert verdict(result, "marker") == expected


def test_a_cue_in_the_last_of_four_views_is_discovered_and_shown(tmp_path):
    known = world(640, (0.3, 0.3))
    plain = world(640, (0, 0)).images
    views = {"a": plain, "b": plain[::-1], "c": np.roll(plain, 1, 0), "d": known.images}
    options = QUICK | {"discovery": True, "heat_maps": 50}
    result = audit(lambda batch: reads_the_dot(batch[:, 3]), views, known.labels, **options)
    assert "fail" in set(result.findings.query("check == 'hidden_shortcut'")["verdict"])
    result.save(tmp_path / "report.html"), result.save_cases(tmp_path / "cases.html")
    assert "Occlusion" in (tmp_path / "cases.html").read_text()


@pytest.mark.long
@pytest.mark.parametrize(("weight", "expected"), [(1, "pass"), (0, "fail")])
def test_the_review_says_how_much_the_model_follows_the_further_inputs(weight, expected):
    known = world(1200, (0, 0))
    age = 60 + 10 * (known.labels + np.random.default_rng(1).normal(size=1200))

    def model(batch, inputs):
        return weight * fair(batch) + (inputs[:, 0] - 65) / 10

    options = QUICK | {"edited_images": 1200, "inputs": pd.DataFrame({"age": age})}
    result = audit(model, known.images, known.labels, **options)
    logits = weight * fair(as_batch(known.images)).numpy() + (age - 65) / 10
    assert scores_of(result) == pytest.approx(expit(logits), abs=1e-4)
    assert verdict(result, "further_inputs") == expected
    found = result.summary.set_index("metric")["value"]
    # One standard deviation between the classes gives an AUC of 0.76.
    alone = {1: (0.6, 0.85), 0: (0.76, 0.5)}[weight]
    assert [found["inputs_auc"], found["images_auc"]] == pytest.approx(alone, abs=0.04)


def test_a_further_input_that_is_no_number_is_named():
    inputs = pd.DataFrame({"sex": ["F", "M"] * 160})
    with pytest.raises(AuditError, match="'sex' has 'F', which is no number"):
        audit(by_name, KNOWN.images, KNOWN.labels, inputs=inputs, **QUICK)


def embedded(count=2400, shares=(0.2, 0.8), seed=0):
    """The disease and a site each have a direction, and the head follows both."""
    random, (disease, site) = (
        np.random.default_rng(seed),
        np.eye(48)[:2] + np.eye(48)[2:].reshape(2, 23, 48).sum(1),
    )
    labels = np.arange(count) % 2
    at_site = random.random(count) < np.take(shares, labels)
    vectors = (
        random.normal(size=(count, 48))
        + 0.35 * np.outer(labels, disease)
        + 2 * np.outer(at_site, site)
    )
    head = nn.Linear(48, 1)
    head.weight.data = torch.tensor(0.35 * disease + 0.06 * site).float()[None]
    head.bias.data = torch.tensor([-2.9])
    return head, vectors.astype(np.float32), labels, at_site


@pytest.mark.long
def test_a_site_is_found_in_embeddings_alone_and_the_head_is_repaired(tmp_path):
    head, vectors, labels, at_site = embedded()
    result = audit(head, vectors, labels, {"site": at_site}, threshold=0.5, progress=False)
    assert scores_of(result) == pytest.approx(
        head(torch.tensor(vectors)).sigmoid().detach()[:, 0], abs=1e-5
    )
    assert result.summary.query("metric == 'encoding'")["value"].item() > 0.99
    assert result.tables["candidates"]["mirrors"].iloc[0] == "site"
    result.save(tmp_path / "report.html"), result.save_cases(tmp_path / "cases.html")

    def gap(model, threshold):
        flagged = pd.Series(model(torch.tensor(vectors)).sigmoid()[:, 0] >= threshold)
        return flagged.groupby([labels, at_site]).mean().unstack().diff(axis=1)[True].mean()

    unnamed = audit(head, vectors, labels, threshold=0.5, progress=False)
    assert verdict(unnamed, "hidden_shortcut") != "pass"
    fixed = repair(head, vectors, labels, threshold=0.5, progress=False)
    assert fixed.recommended
    assert abs(gap(fixed.model, fixed.threshold)) < gap(head, 0.5) / 4


def test_embeddings_beyond_those_that_are_searched_are_placed_in_the_candidates(monkeypatch):
    monkeypatch.setattr(discovery, "MOST_EMBEDDINGS", 900)
    head, vectors, labels, at_site = embedded()
    cases = audit(head, vectors, labels, progress=False).tables["cases"]
    assert ((cases["hidden-1"] == "member") == at_site).mean() > 0.99


def test_the_images_beside_embeddings_are_shown_and_checked_for_their_looks(tmp_path):
    known = world(640, (0.2, 0.8), "frame")
    paths = [tmp_path / f"{number}.png" for number in range(640)]
    for path, image in zip(paths, known.images, strict=True):
        Image.fromarray(image).save(path)
    vectors = np.c_[fair(as_batch(known.images)), known.cued + 0.0, np.zeros((640, 6))]
    result = audit(
        lambda x: x[:, 0] + 4 * x[:, 1] - 2, vectors, known.labels, paths=paths, progress=False
    )
    assert verdict(result, "acquisition") == "fail"
    result.save(tmp_path / "report.html")
    assert "showing it least" in (tmp_path / "report.html").read_text()


def test_a_shift_of_the_embeddings_raises_an_alarm_that_the_scores_do_not_show():
    def table(seed, shares):
        _, vectors, labels, _ = embedded(1000, shares, seed)
        return pd.DataFrame(
            {"y": labels, "p": expit(vectors[:, 2:25].sum(1) / 3 - 1), "x": list(vectors)}
        )

    stream = pd.concat([table(1, (0, 0)).assign(month=1), table(2, (0.5, 0.5)).assign(month=2)])
    given = table(0, (0, 0)), stream, "y", "p", "month", 0.5
    assert monitor(*given, embeddings="x").tables["periods"]["alarm"].tolist() == [False, True]
    assert not monitor(*given).alarm


def test_an_ensemble_of_networks_has_their_mean_probability_and_gets_the_edits():
    members = [network(dot=0), network(dot=3), lambda batch: 2 * network()(batch)]
    result = audit(members, KNOWN.images, KNOWN.labels, **QUICK | DOT | {"heat_maps": 10})
    each = [own(as_batch(KNOWN.images)).softmax(dim=1)[:, 1].detach() for own in members]
    assert scores_of(result) == pytest.approx(np.mean(each, axis=0), abs=1e-5)
    assert verdict(result, "marker") == "fail"
    with pytest.raises(AuditError, match="members 1 and 2 of 'model' rank the images in opposite"):
        audit([fair, lambda batch: -fair(batch)], KNOWN.images, KNOWN.labels, **QUICK)


def test_an_ensemble_of_columns_matches_each_members_classes_by_name():
    random, y = np.random.default_rng(0), np.arange(400) % 2
    first, second = (3 * y - 1.5 + random.normal(size=400) for _ in range(2))
    table = pd.DataFrame({"y": np.where(y, "tumour", "normal"), "a": first, "b": second})
    table = table.assign(a_tumour=first, a_normal=0, b_tumour=second, b_normal=0)
    for members in ([["a"], ["b"]], [["a_normal", "a_tumour"], ["b_tumour", "b_normal"]]):
        result = audit_predictions(table, "y", members, output="logits")
        assert scores_of(result) == pytest.approx((expit(first) + expit(second)) / 2)


@pytest.mark.parametrize(
    ("model", "labels", "kind"),
    [
        (lambda batch: batch.repeat(1, 2, 1, 1), KNOWN.labels, "a segmentation"),
        (fair, [f"masks/{number}.nii.gz" for number in range(320)], "a segmentation"),
        (fair, [{"boxes": [[0, 0, 4, 4]], "labels": [1]}] * 320, "a detection"),
        (fair, [np.zeros((number % 3 + 1, 4)) for number in range(320)], "a detection"),
        (fair, np.linspace(0, 9, 320), "a regression"),
    ],
)
def test_other_tasks_are_named_and_not_audited(model, labels, kind):
    with pytest.raises(AuditError, match=f"That is {kind}, which is not audited"):
        audit(model, KNOWN.images, labels, **QUICK)


def test_images_that_only_break_the_ties_of_an_input_fail():
    head, vectors, labels, _ = embedded()
    referred = {"referred": labels ^ (np.arange(len(labels)) % 17 < 2)}

    def model(batch, inputs):
        return 6 * inputs - 3 + head(batch) / 1000

    result = audit(model, vectors, labels, inputs=referred, discovery=False, progress=False)
    found = result.summary.set_index("metric")["value"]
    assert (found["images_gain"] > 0.02, found["images_flipped"]) == (True, 0)
    assert verdict(result, "further_inputs") == "fail"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda cc, mlo, mask=None, inputs=None: fair(cc), "further inputs right after them"),
        (lambda inputs, cc, mlo: fair(cc), "further inputs right after them"),
        ([lambda cc, mlo, age: fair(cc), lambda mlo, cc, age: fair(cc)], "Give all one order"),
    ],
)
def test_an_argument_never_goes_to_a_parameter_that_is_meant_for_another(model, message):
    views, inputs = {"cc": KNOWN.images, "mlo": OTHER}, {"age": np.arange(320)}
    with pytest.raises(AuditError, match=message):
        audit(model, views, KNOWN.labels, inputs=inputs, **QUICK)


@pytest.mark.parametrize(
    ("first", "message"),
    [(None, "one is missing"), (np.ones(3), "differ in length"), (np.full(48, np.nan), "row 0")],
)
def test_a_faulty_embedding_is_named(first, message):
    head, vectors, labels, _ = embedded(100)
    with pytest.raises(AuditError, match=message):
        audit(head, [first, *vectors[1:]], labels, progress=False)


def test_a_site_is_found_although_many_values_follow_the_score_more():
    random, labels = np.random.default_rng(0), np.arange(3000) % 2
    vectors, at_site = random.normal(size=(3000, 128)), random.random(3000) < 0.25
    vectors += np.c_[np.tile(labels / 4, (64, 1)).T, np.tile(at_site, (64, 1)).T]
    weights = torch.tensor([0.25] * 64 + [0.02] * 64)
    given = vectors.astype(np.float32), labels, {"site": at_site}
    result = audit(lambda batch: batch @ weights - 2.3, *given, progress=False)
    assert "site" in set(result.tables["candidates"]["mirrors"])
