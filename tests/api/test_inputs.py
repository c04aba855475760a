"""The calls take models, datasets and frames as users have them, and read them rightly."""

import copy
import itertools
import pickle
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from cohorts import cohort, scored
from PIL import Image
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.utils.data import Dataset, TensorDataset

from shortcut_audit.api import (
    AuditError,
    audit,
    audit_predictions,
    compare_predictions,
    estimate_performance,
)
from shortcut_audit.data.levels import levels_of
from shortcut_audit.data.metadata.supplied import split_doubt
from shortcut_audit.edits.config import Perturbations

RANDOM, LABELS = np.random.default_rng(0), np.arange(80) % 2
BRIGHTNESS = 100 + 14 * LABELS + RANDOM.normal(0, 7, 80)
IMAGES = (RANDOM.normal(0, 20, (80, 32, 32)) + BRIGHTNESS[:, None, None]).astype(np.uint8)
WORDS = np.where(LABELS, "Effusion", "No Finding")
QUICK = {"perturbations": {kind: [] for kind, _ in Perturbations()}, "edited_images": 20}
QUICK |= {"discovery": False, "heat_maps": 0, "progress": False}
TABLE = scored(*cohort(600), 0.8, 0.8)


class Bright(nn.Module):
    def forward(self, batch):
        return 30 * (batch.mean(dim=(1, 2, 3)) - 0.42)


SCORES = Bright()(torch.from_numpy(IMAGES)[:, None] / 255).sigmoid().numpy()


def audited(model=None, images=IMAGES, labels=LABELS, **options):
    return audit(Bright() if model is None else model, images, labels, **QUICK | options)


def overall(result, metric):
    rows = result.summary.query("metric == @metric and attribute.isna()")
    return rows["value"].iloc[0]


def assert_scores_are_the_models(result):
    assert result.tables["cases"]["score"].to_numpy() == pytest.approx(SCORES, abs=1e-5)


def normalising():
    return nn.Sequential(nn.BatchNorm2d(1), Bright())


def observing():
    return nn.Sequential(torch.ao.quantization.FakeQuantize(), Bright())


class Counting(Bright):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, batch):
        self.calls = self.calls + 1
        return super().forward(batch)


class Predictor:
    def __init__(self, net):
        self.net = net

    def predict(self, batch):
        return self.net.forward(batch)


EXAMPLE = torch.rand(4, 1, 32, 32)
LEARNING = {
    "exported": lambda: torch.export.export(normalising(), (EXAMPLE,)).module(),
    "traced": lambda: torch.jit.trace(normalising(), EXAMPLE, check_trace=False),
    "observing": observing,
    "counting": Counting,
}
WRAPPERS = {
    "module": lambda model: model,
    "function": lambda model: lambda batch: model(batch),
    "forward": lambda model: model.forward,
    "function of forward": lambda model: lambda batch: model.forward(batch),
    "partial": lambda model: partial(lambda nets, batch: nets[0].forward(batch), [model]),
    "method": lambda model: Predictor(model).predict,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("form", "wrapper"),
    [
        *itertools.product(LEARNING, ["module", "function"]),
        *itertools.product(["traced"], ["forward", "partial", "method"]),
        ("counting", "function of forward"),
    ],
)
def test_a_model_that_learns_from_its_images_is_refused_and_left_as_it_was(form, wrapper):
    model = LEARNING[form]()
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(AuditError, match=r"Call model\.eval"):
        audited(WRAPPERS[wrapper](model))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_model_with_its_own_evaluation_mode_is_audited_in_it():
    class Shifted(Bright):
        shift = 3

        def train(self, mode=True):
            self.shift = 3 * mode
            return super().train(mode)

        def forward(self, batch):
            return super().forward(batch) + self.shift

    assert_scores_are_the_models(audited(model := Shifted()))
    assert (model.training, model.shift) == (True, 3)


def test_a_compiled_model_is_audited():
    assert_scores_are_the_models(audited(torch.compile(Bright(), backend="eager")))


class Named(Bright):
    def __init__(self, *names):
        super().__init__()
        self.config = SimpleNamespace(id2label=dict(enumerate(names)))

    def forward(self, batch):
        logits = super().forward(batch)
        columns = (logits * (name == "Effusion") for name in self.config.id2label.values())
        return SimpleNamespace(logits=torch.stack(list(columns), 1))


@pytest.mark.parametrize("classes", [None, ["No Finding", "Effusion"]])
def test_the_names_of_a_models_outputs_decide_their_classes(classes):
    result = audited(Named("No Finding", "Effusion"), labels=WORDS, classes=classes, threshold=0.3)
    assert_scores_are_the_models(result)
    assert overall(result, "sensitivity") == pytest.approx((SCORES[LABELS == 1] >= 0.3).mean())


def test_the_names_of_a_models_outputs_decide_their_tasks():
    labels = pd.DataFrame({"Effusion": LABELS, "Mass": np.arange(80) // 2 % 2})
    cases = audited(Named("Mass", "Hernia", "Effusion"), labels=labels).tables["cases"]
    assert cases.query("task == 'Effusion'")["score"].to_numpy() == pytest.approx(SCORES, abs=1e-5)
    with pytest.raises(AuditError, match="Give each task its output's name"):
        audited(Named("Hernia", "Effusion"), labels=labels)


@pytest.mark.parametrize("name", ["Effusion", "p_Effusion", "prob(effusion)", "resnet_effusion_v2"])
def test_a_single_column_is_the_score_of_the_class_that_it_names(name):
    table = TABLE.assign(y=np.where(TABLE["y"], "Effusion", "No Finding"), **{name: TABLE["p"]})
    result = audit_predictions(table, "y", name, threshold=0.3)
    assert overall(result, "sensitivity") == pytest.approx(
        (TABLE["p"][TABLE["y"] == 1] >= 0.3).mean()
    )
    estimate = estimate_performance(table, table, "y", name, prevalence=0.5).summary
    area = estimate.query("method == 'home' and metric == 'auc'")["value"].item()
    assert area == pytest.approx(roc_auc_score(TABLE["y"], TABLE["p"]), abs=2e-3)


@pytest.mark.parametrize(("name", "labels"), [("p_0", (0, 1)), ("p_benign", ("benign", "cancer"))])
def test_a_score_of_the_first_class_is_read_as_that(name, labels):
    table = TABLE.assign(y=np.take(labels, TABLE["y"]), **{name: 1 - TABLE["p"]})
    area = overall(audit_predictions(table, "y", name), "auc")
    assert area == pytest.approx(roc_auc_score(TABLE["y"], TABLE["p"]))


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("model_a", "AB"),
        ("p_not_benign", ("benign", "cancer")),
        ("score_normal_dose", ("normal", "pneumonia")),
    ],
)
def test_a_name_that_only_resembles_a_class_decides_nothing(name, labels):
    table = TABLE.assign(y=np.take(list(labels), TABLE["y"]), **{name: TABLE["p"]})
    assert overall(audit_predictions(table, "y", name), "auc") > 0.7


@pytest.mark.parametrize(
    ("labels", "scored_classes", "is_refused"),
    [
        ((False, True), [False], False),
        (("uninfected", "parasitized"), ["uninfected", "parasitized"], False),
        (("typical", "atypical"), ["typical", "atypical"], False),
        (("alive", "dead"), ["alive"], True),
        (("typical", "atypical"), ["atypical"], True),
    ],
)
def test_a_required_sensitivity_is_that_of_the_disease(labels, scored_classes, is_refused):
    sick = expit(logit(TABLE["p"]) - 1)
    scores = {f"p_{labels[0]}": 1 - sick, f"p_{labels[1]}": sick}
    table = TABLE.assign(y=np.take(labels, TABLE["y"]), **scores)
    columns = [f"p_{name}" for name in scored_classes]
    run = partial(audit_predictions, table, "y", columns, threshold=0.5)
    if is_refused:
        with pytest.raises(AuditError, match="Name the class that you mean"):
            run(requirements={"sensitivity": 0.9})
    else:
        found = overall(run(requirements={"sensitivity": 0.9}), "sensitivity")
        assert found == pytest.approx((sick[TABLE["y"] == 1] >= 0.5).mean())


def test_numbers_and_shared_words_in_names_still_find_their_columns():
    table = TABLE.assign(prob1=TABLE["p"], prob0=1 - TABLE["p"])
    assert overall(audit_predictions(table, "y", ["prob1", "prob0"]), "auc") > 0.7
    mass = np.arange(600) // 2 % 2
    table = TABLE.assign(Edema_true=TABLE["y"], Mass_true=mass, p_Edema=TABLE["p"])
    table["p_Mass"] = (mass + RANDOM.random(600)) / 2
    result = audit_predictions(table, ["Edema_true", "Mass_true"], ["p_Mass", "p_Edema"])
    assert set(result.findings.query("check == 'auc'")["verdict"]) == {"pass"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0, "output": "logits"}, "A logit of 0 is 0.5"),
        ({"known": [0.5]}, "`known` is a dictionary"),
        ({"device": "gpu"}, "cannot use the `device` 'gpu'"),
    ],
)
def test_an_argument_in_another_sense_is_refused(options, message):
    with pytest.raises(AuditError, match=message):
        audited(**options)


def test_a_comparison_of_scores_that_are_read_backwards_never_passes():
    labels = np.arange(4000) % 2
    noise = np.random.default_rng(0).normal(size=(2, 4000))
    old, new = expit(np.array([[2], [0.5]]) * (2 * labels - 1) + noise)
    table = pd.DataFrame({"y": np.where(labels, "Effusion", "No Finding"), "v1": old, "v2": new})
    with pytest.raises(AuditError, match="List `classes`"):
        compare_predictions(table, "y", "v2", "v1")
    for classes in (["Effusion", "No Finding"], ["No Finding", "Effusion"]):
        assert compare_predictions(table, "y", "v2", "v1", classes=classes).verdict == "fail"
    reversed_old = table.assign(y=labels, v1=1 - old)
    assert compare_predictions(reversed_old, "y", "v2", "v1").verdict == "inconclusive"


class Keyword(Dataset):
    """Calls its transform as albumentations wants it."""

    def __init__(self, function):
        self.transform = lambda *, image: {"image": function(image)}

    def __len__(self):
        return len(IMAGES)

    def __getitem__(self, row):
        return self.transform(image=IMAGES[row])["image"], LABELS[row]


BYTES = TensorDataset(torch.from_numpy(IMAGES)[:, None])
DATASETS = {
    "bytes, for a model that scales them": (BYTES, lambda batch: Bright()(batch.float() / 255)),
    "bytes, for a model that takes floats": (BYTES, Bright()),
    "a transform that gives bytes": (
        Keyword(lambda image: torch.tensor(image)[None]),
        lambda batch: Bright()(batch / 255),
    ),
    "a transform that normalises": (
        Keyword(lambda image: torch.tensor(image)[None] / 51 - 2),
        lambda batch: Bright()((batch + 2) / 5),
    ),
}


@pytest.mark.parametrize(("dataset", "model"), DATASETS.values(), ids=DATASETS)
def test_a_model_gets_what_its_dataset_gives(dataset, model):
    assert_scores_are_the_models(audited(model, dataset))


def test_on_grey_images_a_sound_transform_for_colour_is_not_blamed():
    def transform(image):
        return torch.tensor(np.array(image)).permute(2, 0, 1) / 255

    with pytest.raises(AuditError, match="returns 2 things"):
        audited(lambda batch: (Bright()(batch), Bright()(batch)), transform=transform)


def test_masks_as_labels_are_named_a_segmentation():
    with pytest.raises(AuditError, match="a segmentation, which is not audited"):
        audited(labels=IMAGES > 100)


FRAMES = {"polars": pl.from_pandas, "lazy": lambda t: pl.from_pandas(t).lazy(), "arrow": pa.table}


@pytest.mark.long
@pytest.mark.parametrize("convert", FRAMES.values(), ids=FRAMES)
def test_any_common_frame_gives_the_result_of_pandas(convert):
    table = TABLE.assign(hospital=TABLE.index % 15, patient=TABLE.index // 2)
    given = "y", "p", ["hospital", "sex"], "patient"
    pd.testing.assert_frame_equal(
        *(audit_predictions(t, *given).summary for t in (convert(table), table))
    )
    attributes = table[["hospital", "sex"]].head(80)
    labels, groups = pl.Series(LABELS), pa.chunked_array([np.arange(80) // 2])
    ours = audited(labels=labels, attributes=convert(attributes), groups=groups)
    expected = audited(attributes=attributes, groups=np.arange(80) // 2)
    pd.testing.assert_frame_equal(ours.summary, expected.summary)


def test_the_order_in_which_polars_met_the_categories_is_no_order_of_classes():
    table = TABLE.sort_values("y", ascending=False).assign(
        y=lambda t: t["y"].map({0: "no", 1: "yes"})
    )
    frame = pl.from_pandas(table).with_columns(pl.col("y").cast(pl.Categorical))
    assert overall(audit_predictions(frame, "y", "p"), "auc") > 0.7


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "Float32"])
@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.7, np.float32(0.3)])
def test_a_score_at_the_threshold_counts_as_in_the_users_own_comparison(dtype, threshold):
    table = TABLE.assign(
        p=TABLE["p"].round(1).astype(dtype), q=(1 - TABLE["p"].round(1)).astype(dtype)
    )
    flagged = table["p"].to_numpy(dtype.lower()) >= float(threshold)
    for scores in ("p", ["q", "p"]):
        result = audit_predictions(table, "y", scores, threshold=threshold)
        assert overall(result, "sensitivity") == pytest.approx(flagged[TABLE["y"] == 1].mean())


def test_a_networks_vote_at_the_threshold_is_positive():
    def votes(batch):
        return (10 * Bright()(batch).sigmoid()).round() / 10

    expected = (votes(torch.from_numpy(IMAGES)[:, None] / 255) >= 0.7).numpy()[LABELS == 1].mean()
    assert overall(audited(votes, threshold=0.7), "sensitivity") == pytest.approx(expected)


def test_one_patient_in_several_spellings_is_one_group():
    patients = TABLE.index // 4 + 1
    spellings = [
        f"{n:03d}" if row % 2 else (n, f"{n}.0")[row % 4 // 2] for row, n in enumerate(patients)
    ]
    cases = audit_predictions(TABLE.assign(patient=spellings), "y", "p", group="patient").tables[
        "cases"
    ]
    assert (pd.factorize(cases["group_id"])[0] == patients - 1).all()
    with pytest.raises(AuditError, match="has been rounded"):
        audit_predictions(
            TABLE.assign(patient=np.float32(10**9 + patients)), "y", "p", group="patient"
        )


DAYS = pd.Series(pd.date_range("2020-01-01", periods=600))
DATES = {
    "numbers": DAYS.dt.strftime("%Y%m%d").astype(int),
    "numbers with a time": DAYS.dt.strftime("%Y%m%d0930").astype(int),
    "German": DAYS.dt.strftime("%d.%m.%Y"),
    "American, with a time": DAYS.dt.strftime("%m/%d/%Y 9:30 PM"),
    "words": DAYS.dt.strftime("%d %b %Y"),
    "ISO": DAYS.dt.strftime("%Y-%m-%dT09:30:00"),
    "timestamps": DAYS.dt.tz_localize("UTC"),
    "Unix time": (DAYS - pd.Timestamp(0)).dt.total_seconds().astype(int),
    "a spreadsheet's days": (DAYS - pd.Timestamp("1899-12-30")).dt.days,
}


@pytest.mark.long
@pytest.mark.parametrize("dates", DATES.values(), ids=DATES)
def test_dates_in_any_spelling_become_periods(dates):
    summary = audit_predictions(TABLE.assign(date=dates), "y", "p", "date").summary
    assert summary["level"].dropna().unique().tolist() == [
        "before 2020-05-30",
        "2020-05-30 to before 2020-10-27",
        "2020-10-27 to before 2021-03-26",
        "from 2021-03-26",
    ]


def test_versions_are_no_dates_and_an_unknown_month_is_named():
    versions = TABLE.assign(software=[f"3.{n % 5 + 1}.{n % 4 + 10}" for n in range(600)])
    assert audit_predictions(versions, "y", "p", "software").summary["level"].nunique() == 20
    german = TABLE.assign(date=DAYS.dt.strftime("%d. März %Y"))
    with pytest.raises(AuditError, match="Write them as 2024-03-31"):
        audit_predictions(german, "y", "p", "date")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("hospital_id", lambda n: 20010101 + n),
        ("Praxis", lambda n: 200101 + n % 10 + 100 * (n // 10)),
        ("ward", lambda n: f"03-01-{n + 1:02d}"),
        ("software", lambda n: f"10.11.{n + 10}"),
        ("matrix", lambda n: f"2000x{n + 40}"),
        ("week", lambda n: f"2020-W{n + 1:02d}"),
    ],
)
def test_codes_that_look_like_dates_stay_codes(name, value):
    values = pd.Series([value(n % 20) for n in range(600)], name=name)
    assert len(levels_of(values, pd.Series(range(600))).categories) == 20


def test_rounded_scores_that_are_repeated_count_once():
    rows = TABLE.head(40).round({"p": 4}).iloc[np.arange(3000) % 40]
    repeated, once = (audit_predictions(own, "y", "p", "site") for own in (rows, rows[:40]))
    lows = [own.summary.query("metric == 'sensitivity'")["low"].iloc[0] for own in (repeated, once)]
    assert lows[0] == pytest.approx(lows[1], abs=0.05)


def test_an_attribute_may_be_named_like_one_of_our_columns():
    table = TABLE.rename(columns={"site": "label", "sex": "path"})
    result = audit_predictions(table, "y", "p", ["label", "path"])
    assert set(result.summary["attribute"].dropna()) == {"label", "path"}
    assert result.tables["cases"]["label_attribute"].tolist() == TABLE["site"].tolist()


def test_copies_count_once_and_missing_patients_are_named():
    rows, sites = np.arange(1200) % 20, pd.DataFrame({"site": list("AABB") * 300})
    for groups in (None, np.arange(1200)):
        result = audited(images=IMAGES[rows], labels=LABELS[rows], attributes=sites, groups=groups)
        assert "pass" not in set(
            result.findings.query("subject == 'site' and role == 'model'")["verdict"]
        )
        is_named = result.unexamined["what"].str.contains("none is named for 1,200").any()
        assert is_named == (groups is None)


@pytest.mark.parametrize("decimals", [0, 1, 2, 5])
def test_equal_scores_of_different_images_are_no_copies(decimals):
    table = scored(*cohort(4000), 0.9, 0.9)
    table["p"] = ((7 * table["p"]).round() / 7).round(decimals)
    assert audit_predictions(table, "y", "p", "site").verdict == "pass"


def test_a_copy_of_a_training_patients_image_leaks():
    result = audited(images=IMAGES[np.r_[0, 1, 0, 3:80]], groups=range(80), training_groups=[0])
    assert "a copy of 2 of 80" in result.findings.query("check == 'leakage'")["reason"].item()


def test_a_column_that_marks_training_rows_blocks_a_pass_until_it_is_accounted_for():
    table = scored(*cohort(4000), 0.9, 0.9).assign(patient=range(4000), fold="test")
    marked = table.assign(is_train=table.index < 3000, q=table["p"])
    given = "y", "p", "site", "patient"
    assert audit_predictions(marked, *given).verdict == "inconclusive"
    assert audit_predictions(table.assign(split="train"), *given).verdict == "inconclusive"
    assert compare_predictions(marked, "y", "p", "q").verdict == "inconclusive"
    assert audit_predictions(table.assign(split="test"), *given).verdict == "pass"
    assert audit_predictions(marked, *given, held_out=True).verdict == "pass"
    # Training patients that match nobody may be spelled otherwise.
    training = pd.DataFrame({"patient": [-1]})
    assert audit_predictions(marked, *given, training=training).verdict == "inconclusive"
    stacked = pd.concat({"train": table[:3000], "test": table[3000:]})
    assert audit_predictions(stacked, *given).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("name", "values", "marks"),
    [
        ("split", ["test", *["train"] * 4], True),
        ("split", [0, 1, 2], True),
        ("split", ["test", None], True),
        ("in_training", [True, False], True),
        ("part", ["Training set", "Test set"], True),
        ("dataset", ["train"], True),
        ("partition", [0, 2], True),
        ("file", ["train_images/1.png", "test_images/1.png"], True),
        ("file", ["train/1.png"], False),
        ("subset", ["internal", "external"], False),
        ("test", ["PCR", "antigen"], False),
        ("split", ["test_internal", "test_external"], False),
        ("split", [*["test", "Test"] * 25, None], False),
        ("reader", ["trainee", "consultant"], False),
        ("image", [b"\x89PNG"], False),
    ],
)
def test_which_columns_may_mark_training_rows(name, values, marks):
    table = pd.DataFrame({name: values * 10_000})
    assert bool(split_doubt(table, [])) == marks


def test_known_scores_check_the_way_from_an_image_to_its_score(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(80)]
    for image, path in zip(IMAGES, paths, strict=True):
        Image.fromarray(image).save(path)
    for images, known in ((IMAGES, {3: SCORES[3]}), (paths, {3: SCORES[3], paths[12]: SCORES[12]})):
        assert not audited(images=images, known=known).unexamined["how"].str.contains("known").any()
        with pytest.raises(AuditError, match="should give"):
            audited(images=images, known=known, transform=lambda image: np.array(image)[None] / 200)


@pytest.mark.long
@pytest.mark.parametrize(
    ("discovery", "heat_maps", "tasks"), [*itertools.product([False, True], [0, 10], [1, 2])]
)
def test_every_combination_of_options_saves_its_report_and_its_cases(
    discovery, heat_maps, tasks, tmp_path
):
    labels = pd.DataFrame({"a": LABELS, "b": LABELS * (np.arange(80) < 60)}).iloc[:, :tasks]
    result = audited(
        lambda batch: Bright()(batch)[:, None].expand(-1, tasks),
        labels=labels,
        discovery=discovery,
        heat_maps=heat_maps,
        edits={"dim": lambda batch: 0.9 * batch},
    )
    result = pickle.loads(pickle.dumps(result))
    result.save(tmp_path / "report.html")
    result.save_cases(tmp_path / "cases.html")
    assert "For the review board" in (tmp_path / "report.html").read_text()
    assert ("Occlusion" in (tmp_path / "cases.html").read_text()) == bool(heat_maps)
    assert len(result.tables["cases"]) == 80 * tasks
    assert ("members" in result.tables) == discovery


@pytest.mark.parametrize("name", ["report.pdf", "report.docx", "findings.csv"])
def test_html_is_never_saved_under_another_kind_of_name(name, tmp_path):
    with pytest.raises(AuditError, match="For a PDF, print"):
        audit_predictions(TABLE, "y", "p").save(tmp_path / name)
    assert not any(tmp_path.iterdir())
