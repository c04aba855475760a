from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torchvision import transforms
from worlds import (
    LESION,
    PLAIN,
    World,
    fair,
    reads_the_dot,
    reads_the_frame,
    reads_the_spot,
    trusts_grain,
    world,
)

from shortcut_audit.api import AuditError, audit
from shortcut_audit.audits.discovery.intervention import Intervention
from shortcut_audit.data.conditions import Condition


def audited(model, known, labels=None, **options):
    labels = known.labels if labels is None else labels
    return audit(model, known.images, labels, groups=known.groups, **PLAIN | options)


def hidden(result):
    return result.findings.query("check == 'hidden_shortcut'")


def members(result, name="hidden-1"):
    return result.tables["members"].query("candidate == @name")


@pytest.fixture(scope="module")
def dotted():
    known = world()
    attributes = pd.DataFrame({"sex": np.arange(640) // 2 % 2, "clinic": known.cued * 1})
    return known, audited(reads_the_dot, known, attributes=attributes)


@pytest.mark.long
def test_a_dot_that_the_model_reads_is_found_tested_and_described(dotted):
    known, result = dotted
    first, finding = result.tables["candidates"].iloc[0], hidden(result).iloc[0]
    assert (members(result)["member"] == known.cued).all()
    assert ((members(result)["score"] >= 0) == known.cued).all()
    assert first[["rank", "evidence", "edit"]].tolist() == [1, "edited", "pasted"]
    assert first["description"] == "a small bright spot at the top left"
    assert first["goes_with"] == "clinic 1 (100% of them have clinic 1, and 0% of the others)"
    assert first["p_adjusted"] < 1e-3
    assert finding[["subject", "verdict", "basis"]].tolist() == [
        "hidden-1",
        "fail",
        "edited images",
    ]
    assert result.verdict == "fail"


def test_the_effect_is_that_of_toggling_the_cue(dotted):
    _, result = dotted
    flagged = [
        reads_the_dot(torch.from_numpy(world(shares=(share, share)).images)[:, None] / 255) >= 0
        for share in (0, 1)
    ]
    first = result.tables["candidates"].iloc[0]
    # A paste keeps the image's own tone, so it is a little fainter than the cue.
    assert 0.6 < first["value"] / (flagged[1].float() - flagged[0].float()).mean() < 1.1


def test_a_candidate_that_repeats_a_known_attribute_is_the_same_problem(dotted):
    _, result = dotted
    assert hidden(result).iloc[0]["cause"] == "clinic"
    assert result.findings.query("verdict == 'fail'")["cause"].nunique() == 1


def test_a_candidate_gets_subgroup_results(dotted):
    known, result = dotted
    rows = result.summary.query("attribute == 'hidden-1' and metric == 'specificity'")
    passed = reads_the_dot(torch.from_numpy(known.images)[:, None] / 255).numpy() < 0
    healthy = known.labels == 0
    expected = [passed[healthy & known.cued].mean(), passed[healthy & ~known.cued].mean()]
    assert rows.query("threshold == 0.5")["value"].tolist() == pytest.approx(expected)


def test_the_search_and_the_confirmation_share_no_patient(dotted):
    known, result = dotted
    held_out = members(result)["held_out"].to_numpy()
    assert held_out.mean() == 0.5
    assert not set(known.groups[held_out]) & set(known.groups[~held_out])


@pytest.mark.long
def test_the_report_shows_the_candidates_pictures_and_words(dotted):
    page = dotted[1].render(dotted[1])
    assert "hidden-1: a small bright spot at the top left" in page
    assert page.split('<section id="discovery">')[1].split("</section>")[0].count("<img") >= 25


@pytest.mark.long
def test_a_global_cue_that_lowers_the_score_fails_and_its_members_lack_it():
    known = world(cue="grain")
    result = audited(trusts_grain, known)
    first = result.tables["candidates"].iloc[0]
    assert (members(result)["member"] != known.cued).mean() > 0.98
    assert first["edit"] == "restyled"
    assert {"smoother", "softer"} & set(first["description"].split(", "))
    assert hidden(result).iloc[0]["verdict"] == "fail"


@pytest.mark.long
@pytest.mark.parametrize(("count", "spread"), [(640, 2), (1000, 10), (1400, 14)])
def test_neither_the_disease_nor_a_cue_that_the_model_ignores_is_a_shortcut(count, spread):
    result = audited(fair, world(count, spread=spread))
    assert hidden(result)["verdict"].tolist() == ["pass"]
    assert "centre" in result.tables["candidates"]["description"].iloc[0]
    assert result.unexamined["what"].str.contains("signs of the disease").sum() == 1


@pytest.mark.long
def test_a_cue_in_most_images_is_the_object_and_a_slight_reliance_on_it_is_no_failure():
    known = world(shares=(0.7, 0.7))
    first = audited(reads_the_dot, known).tables["candidates"].iloc[0]
    assert first[["description", "edit"]].tolist() == [
        "a small bright spot at the top left",
        "pasted",
    ]
    slight = audited(lambda batch: 0.93 * fair(batch) + 0.07 * reads_the_dot(batch), known)
    assert "fail" not in set(hidden(slight)["verdict"])


@pytest.mark.long
def test_a_cue_is_found_and_pictured_through_a_transform():
    known = world(300)
    known.images = known.images.repeat(2, axis=1).repeat(2, axis=2)
    transform = transforms.Compose([transforms.Resize(32), transforms.ToTensor()])
    result = audited(reads_the_dot, known, transform=transform)
    assert (members(result)["member"] == known.cued).all()
    assert "hidden-1: a small bright spot at the top left" in result.render(result)


def test_a_rare_cue_does_not_pass():
    result = audited(lambda x: 3 * reads_the_dot(x) - 2 * fair(x), world(shares=(0.03, 0.03)))
    assert hidden(result).iloc[0]["verdict"] != "pass"


def test_one_large_group_leaves_others_to_confirm_with():
    known = world()
    known.groups = np.r_[np.zeros(350, int), np.arange(1, 291)]
    assert hidden(audited(reads_the_dot, known)).iloc[0]["verdict"] == "fail"


@pytest.mark.long
@pytest.mark.parametrize("shares", [(0.1, 0.6), (0.08, 0.9)])
def test_a_cue_that_is_tied_to_the_label_fails_where_it_divides_the_sick_and_the_healthy(shares):
    known = world(1000, shares, "spot")
    result = audited(reads_the_spot, known)
    (finding,) = hidden(result).itertuples()
    assert finding.verdict == "fail"
    assert "either there or not" in finding.reason
    assert (members(result, finding.subject)["member"] == known.cued).all()


@pytest.mark.long
def test_a_cue_that_the_model_reads_alone_is_left_to_a_person_unless_it_lies_outside_the_masks():
    def model(batch):
        return reads_the_spot(batch) - fair(batch) - 1 + batch[..., 25:, 25:].mean(dim=(1, 2, 3))

    known = world(1000, (0.1, 0.7), "spot")
    assert hidden(audited(model, known))["verdict"].tolist() == ["inconclusive"]
    result = audited(model, known, masks=[LESION] * 1000, acquisition=False)
    (finding,) = hidden(result).itertuples()
    assert (finding.verdict, finding.cause) == ("fail", "background")
    assert result.findings.query("check == 'background'")["cause"].tolist() == ["background"]


def test_a_lesion_inside_the_masks_is_no_nuisance():
    result = audited(fair, world(1000, spread=8), masks=[LESION] * 1000)
    assert result.tables["candidates"]["nuisance"].isna().all()


@pytest.mark.long
def test_a_second_hospital_is_one_cause_in_discovery_and_in_the_acquisition_check():
    result = audited(reads_the_frame, world(1000, (0.15, 0.8), "frame"))
    failed = result.findings.query("verdict == 'fail'")
    assert failed["check"].tolist() == ["acquisition", "hidden_shortcut"]
    assert set(failed["cause"]) == {"acquisition"}


@pytest.mark.long
def test_an_edit_that_misses_a_factor_at_the_border_does_not_clear_it():
    known = world(1200, (0.15, 0.85), "frame", spread=3)
    result = audited(lambda batch: reads_the_frame(batch) + 2, known)
    assert hidden(result).iloc[0]["verdict"] != "pass"


@pytest.mark.long
def test_a_name_follows_its_factor_to_another_model_and_more_images():
    known = world(1000, (0.1, 0.6), "spot")
    first = World(*(values[300:] for values in vars(known).values()))
    found = audited(reads_the_spot, first).tables["candidates"]
    names = {"dot": found["key"][0]}

    def retrained(batch):
        return 2 * reads_the_spot(batch) - fair(batch) - 0.5

    result = audited(retrained, known, discovery={"names": names})
    assert (members(result, "hidden-dot")["member"] == known.cued).all()
    assert hidden(result)[["subject", "verdict"]].values.tolist() == [["hidden-dot", "fail"]]
    assert "hidden-dot" in set(result.summary["attribute"])
    declared = {"names": names, "disease": "dot"}
    assert set(hidden(audited(retrained, known, discovery=declared))["verdict"]) == {"pass"}

    # The declaration does not pass to whatever another model follows instead.
    other = audited(reads_the_frame, world(1000, (0.15, 0.8), "frame"), discovery=declared)
    assert set(hidden(other)["verdict"]) == {"fail"}
    assert other.unexamined["what"].str.contains("dot: no candidate").any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"disease": "hidden-1"}, "a name under `names`"),
        ({"names": {"a": "key-12"}}, "whole `key`"),
    ],
)
def test_a_factor_is_declared_only_by_what_holds_across_runs(settings, message):
    with pytest.raises(AuditError, match=message):
        audited(fair, world(20), discovery=settings)


@pytest.mark.long
def test_a_person_can_vouch_for_a_disease_that_wrong_labels_make_look_like_a_cue(dotted):
    known = world(spread=2, mislabelled=0.12)
    doubted = audited(fair, known)
    assert set(hidden(doubted)["verdict"]) == {"inconclusive"}
    words = doubted.tables["candidates"]["description"].tolist()
    assert set(hidden(audited(fair, known, discovery={"disease": words}))["verdict"]) == {"pass"}

    vouched = {"disease": "a small bright spot at the top left"}
    assert hidden(audited(reads_the_dot, dotted[0], discovery=vouched)).iloc[0]["verdict"] == "fail"


@pytest.mark.long
def test_a_model_that_sees_nothing_but_the_cue_is_not_excused():
    result = audited(lambda batch: reads_the_dot(batch) - fair(batch) - 1, world())
    assert hidden(result).iloc[0]["verdict"] == "fail"


def test_a_constant_model_is_refused():
    with pytest.raises(AuditError, match="the same"):
        audited(lambda batch: torch.zeros(len(batch)), world())


@pytest.mark.long
@pytest.mark.parametrize(("count", "searched"), [(100, False), (400, True)])
def test_too_few_images_never_pass_and_it_says_how_many_are_needed(count, searched):
    result = audited(fair, world(count))
    (finding,) = hidden(result).itertuples()
    assert (finding.verdict, finding.more_cases) == ("inconclusive", 600 - count)
    assert "needs 600" in finding.reason
    assert len(result.tables["candidates"]) == 6 * searched


@pytest.mark.long
def test_many_images_of_few_patients_are_too_few():
    known = world()
    known.groups = known.groups // 8
    assert hidden(audited(fair, known))["more_cases"].tolist() == [150 * 16 - 640]


@pytest.mark.long
def test_of_several_tasks_the_one_that_reads_the_cue_is_named():
    known = world()
    labels = pd.DataFrame({"fine": known.labels, "swayed": known.labels.astype(float)})
    labels.loc[:40, "swayed"] = np.nan
    result = audited(lambda x: torch.stack([fair(x), reads_the_dot(x)], dim=1), known, labels)
    assert set(hidden(result).query("verdict == 'fail'")["task"]) == {"swayed"}


@pytest.mark.long
def test_a_cue_is_found_among_several_classes():
    def model(batch):
        level = fair(batch)
        return torch.stack([-level, 0 * level, 2 * reads_the_dot(batch) - level - 3], dim=1)

    known = world(classes=3)
    result = audited(model, known)
    assert hidden(result).iloc[0]["verdict"] == "fail"
    raises = hidden(result).iloc[0]["class_name"] == "2"
    assert (members(result)["member"] == (known.cued == raises)).all()


@pytest.mark.long
def test_it_adds_under_a_third_of_a_pass_and_can_be_left_out():
    shown = []

    def counting(batch):
        shown[-1] += len(batch)
        return reads_the_dot(batch)

    for discovery in (True, False):
        shown.append(0)
        result = audited(counting, world(), discovery=discovery)
    assert 100 < shown[0] - shown[1] < 640 / 3
    assert hidden(result).empty
    assert "Pass `discovery=True`." in set(result.unexamined["how"])


def test_a_misspelt_setting_is_refused():
    with pytest.raises(AuditError, match="Did you mean 'candidates'"):
        audited(fair, world(20), discovery={"candidate": 3})


def test_an_edit_into_colours_that_no_image_has_is_no_evidence():
    random = np.random.default_rng(0)
    images = (random.integers(100, 140, (40, 1, 16, 16)) + np.c_[[30, 0, 0]][:, None]).astype(
        np.uint8
    )
    candidate = SimpleNamespace(present=np.ones(40, bool))
    edit = Intervention(candidate, None, Condition(images, np.arange(40)), random)
    neon = images[:6] * np.array([1, 0, 1], np.uint8)[:, None, None]
    burnt_out = np.where(images[:6, :1] > 160, 255, images[:6]).astype(np.uint8)
    verdicts = [edit._is_realistic(own) for own in (images[:6] + 20, neon, burnt_out)]
    assert verdicts == [True, False, False]
