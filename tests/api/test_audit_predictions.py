import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
from cohorts import audited, cohort, scored
from fairlearn.metrics import MetricFrame, true_negative_rate, true_positive_rate
from sklearn.metrics import roc_auc_score
from studies import run

from shortcut_audit.api import AuditError, audit_predictions

TABLE = scored(*cohort(600), 0.8, 0.8)
THREE_LINES = """
import sys, pandas as pd
from shortcut_audit.api import audit_predictions
result = audit_predictions(pd.read_csv("t.csv"), label="y", scores="p", attributes=["site"])
print(result.verdict, *{"matplotlib"} & set(sys.modules))
result.save("report.html")
print(*{"torch", "snakemake"} & set(sys.modules))
"""


def test_three_lines_give_a_report_without_torch_or_snakemake(tmp_path):
    TABLE.to_csv(tmp_path / "t.csv")
    assert run([sys.executable, "-c", THREE_LINES], tmp_path).split() == [audited(TABLE).verdict]
    assert "Not examined" in (tmp_path / "report.html").read_text()


def test_the_json_holds_every_finding_and_users_text_stays_text(tmp_path):
    table = TABLE.assign(site=TABLE["site"].map({"A": "<script>{0}", "B": "B"}))
    before, result = table.copy(), audited(table.rename(columns={"site": "<b>{}"}), "<b>{}")
    for name in ("findings.json", "report.html"):
        result.save(tmp_path / name)
    saved = json.loads((tmp_path / "findings.json").read_text())["models"]["model"]
    assert saved["verdict"] == result.verdict
    assert [own["reason"] for own in saved["findings"]] == result.findings["reason"].tolist()
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;{0}" in page
    assert "<script>" not in page + result._repr_html_()
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize(
    "changed",
    [
        TABLE.assign(y=TABLE["y"].astype(bool)),
        TABLE.assign(y=TABLE["y"].astype(float), p=TABLE["p"].astype(str)),
        TABLE.assign(y=TABLE["y"].map({0: "no", 1: "yes"}), site=TABLE["site"].astype("category")),
        TABLE.assign(
            site=TABLE["site"].mask(TABLE.index % 7 == 6, TABLE["site"].str.lower() + " ")
        ),
        TABLE.set_axis([0] * 600),
        pd.concat([TABLE, TABLE.head(9).assign(y=np.nan, p=np.nan)]),
    ],
)
def test_other_spellings_of_a_table_give_the_same_numbers(changed):
    numbers = ["value", "low", "high", "verdict"]
    pd.testing.assert_frame_equal(*(audited(own).findings[numbers] for own in (changed, TABLE)))


@pytest.mark.parametrize(
    ("table", "settings", "words"),
    [
        (TABLE, {"attributes": "Site"}, "no column 'Site'. Did you mean 'site'"),
        (TABLE, {"group": "patient"}, "no column 'patient'"),
        (TABLE.assign(y=1), {}, "labels of 'y' are '1'.*another class"),
        (TABLE[:0], {}, "labels of 'y' are none"),
        (TABLE.assign(p=TABLE["p"].mask(TABLE.index == 5)), {}, "'p', row 5.*no score.*drop"),
        (TABLE.assign(p=8 * TABLE["p"] - 4), {}, "run from -.*`output` to logits"),
        (TABLE.assign(p=100 * TABLE["p"]), {}, "run from.*by 100"),
        (TABLE.assign(y=TABLE.index % 3), {}, "`classes` has 3.*a score for each class"),
        (TABLE.assign(q=0.9), {"scores": ["q", "p"]}, "add up to between 0.9 and 1.9"),
        (TABLE.assign(z=TABLE["y"]), {"label": ["y", "z"]}, "length of 2.*`scores` of 1"),
        (TABLE, {"scores": TABLE["p"]}, "names of columns"),
        (TABLE, {"threshold": 30}, "threshold: .* 1, but got 30\\.$"),
        (TABLE, {"attributes": ["y"]}, "'y' is a label or a score"),
        (TABLE, {"requirements": {"sensitivity": 90}}, "sensitivity"),
        (TABLE, {"requirements": {"sensitivity": {"2": 0.9}}}, "names '2'"),
        (TABLE, {"requirements": {"target": {"site": "C"}}}, "Its values are 'A', 'B'"),
        (TABLE, {"training": TABLE}, "name the `group`"),
        (TABLE, {"group": TABLE["age"]}, "name of one column"),
        (TABLE.assign(site=[["A"]] * 600), {"attributes": "site"}, "'site' holds lists"),
        (TABLE.to_dict(), {}, "is a dict"),
    ],
)
def test_bad_input_names_the_column_and_the_cure(table, settings, words):
    with pytest.raises(AuditError, match=words):
        audit_predictions(table, **{"label": "y", "scores": "p"} | settings)


def test_arguments_may_be_what_numpy_and_pandas_give():
    table = TABLE.assign(y=pd.Categorical(TABLE["y"], [0, 1, 9]), new=TABLE["site"] == "B")
    required = {"target": {"new": np.True_}}
    for classes in (np.array([0, 1]), None):
        result = audited(table, {"site"}, classes=classes, requirements=required)
        assert "new True" in set(result.findings["subject"])


def test_columns_of_scores_find_their_class_by_name():
    labels = TABLE["y"].map({0: "cell", 1: "basal cell"})
    table = TABLE.assign(y=labels, p_cell=1 - TABLE["p"], p_basal_cell=TABLE["p"])
    for scores in (["p_cell", "p_basal_cell"], ["p_basal_cell", "p_cell"]):
        area = audit_predictions(table, "y", scores).findings.query("check == 'auc'")["value"]
        assert area.item() == pytest.approx(roc_auc_score(TABLE["y"], TABLE["p"]))


def test_each_task_has_its_own_threshold_and_missing_labels():
    other = scored(*cohort(600, seed=1), 0.9, 0.9)
    table = TABLE.assign(z=other["y"].mask(TABLE.index < 100), q=other["p"] / 10)
    both = audit_predictions(table, ["y", "z"], ["p", "q"], "site", threshold={"z": 0.05})
    alone = audit_predictions(table[100:], "z", "q", "site", threshold=0.05).summary
    is_on_missing = both.summary["metric"].str.match("unlabelled|possible_")
    own = both.summary[~is_on_missing].query("task == 'z'").reset_index(drop=True)
    pd.testing.assert_frame_equal(own.drop(columns="task"), alone.drop(columns="task"))
    assert both.summary.query("task == 'y'")["n"].max() == 600


@pytest.mark.slow
def test_chexnets_numbers_equal_those_of_scikit_learn_and_fairlearn(real_data):
    table = pd.read_csv(real_data / "chexnet-predictions/predictions.csv.gz")
    scores = list(table.filter(like="prob_"))
    labels = table["Finding Labels"].str.get_dummies()[[name[5:] for name in scores]]
    table["age"] = pd.cut(table["Patient Age"], [-1, 40, 60, 500]).astype(str)
    attributes = ["Patient Gender", "View Position", "age"]
    result = audit_predictions(table.join(labels), list(labels), scores, attributes, "Patient ID")
    rates = {"sensitivity": true_positive_rate, "specificity": true_negative_rate}
    for task, rows in result.summary.query("other_level.isna()").groupby("task"):
        (area,) = rows.query("metric == 'auc' and attribute.isna()")["value"]
        assert area == pytest.approx(roc_auc_score(labels[task], table[f"prob_{task}"]))
        threshold = rows["threshold"].min()
        ours = rows.query("threshold == @threshold").groupby(["attribute", "metric"])
        said = (table[f"prob_{task}"] >= threshold).astype(int)
        for name in attributes:
            given = {"y_true": labels[task], "y_pred": said, "sensitive_features": table[name]}
            for rate, theirs in MetricFrame(metrics=rates, **given).by_group.items():
                own = ours.get_group((name, rate)).set_index("level")["value"]
                assert dict(own) == pytest.approx(dict(theirs))
    assert result.summary["task"].nunique() == 14
    assert [rows["cause"].iloc[0] for rows in result.causes("model")][:2] == [
        "View Position",
        "age",
    ]
    assert (result.findings["more_cases"].dropna() < 25 * len(table)).all()


@pytest.mark.parametrize(
    ("attributes", "levels", "classes", "message"),
    [(201, 2, 2, "up to 1,000 classes and 200 attributes"), (1, 250, 100, "'a0' alone has 250")],
)
def test_past_a_limit_the_refusal_names_it(attributes, levels, classes, message):
    rows = np.arange(1500)
    frame = pd.DataFrame(np.eye(classes)[rows % classes]).assign(y=rows % classes)
    named = pd.DataFrame({f"a{n}": [f"v{row % levels}" for row in rows] for n in range(attributes)})
    with pytest.raises(AuditError, match=message):
        audit_predictions(frame.join(named), "y", list(range(classes)), list(named))


def test_pairs_that_do_not_fit_are_listed_as_not_examined(monkeypatch):
    monkeypatch.setattr("shortcut_audit.audits.subgroups.evaluation.MOST_CELLS", 13)
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(2, size=(400, 4)), columns=list("yabc")).assign(
        p=random.random(400)
    )
    result = audit_predictions(frame, "y", "p", list("abc"))
    assert result.summary["other_attribute"].nunique() == 2
    assert result.unexamined["what"].str.contains("only 2 of 3").sum() == 1


def test_of_many_tasks_the_report_draws_the_worst(monkeypatch):
    monkeypatch.setattr("shortcut_audit.audits.review.report.evidence.MOST_DETAILED_TASKS", 1)
    random = np.random.default_rng(0)
    labels = pd.DataFrame(random.integers(2, size=(2000, 2)), columns=["weak", "blind"])
    scores = (0.8 * random.random(labels.shape) + labels * [0.1, 0]).add_prefix("p_")
    result = audit_predictions(labels.join(scores), [*labels], [*scores], threshold=0.5)
    assert set(result.findings.query("check == 'auc'")["verdict"]) == {"fail"}
    page = result._repr_html_()
    assert "“blind”: curves" in page
    assert "“weak”: curves" not in page
    assert "“weak”: findings" in page


def test_the_case_browser_of_a_table_has_every_row(tmp_path):
    table = pd.DataFrame({"label": [0, 1] * 30, "score": np.linspace(0, 1, 60)})
    audit_predictions(table, "label", "score").save_cases(tmp_path / "cases.html")
    page = (tmp_path / "cases.html").read_text("utf-8")
    data = json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page)[1])
    assert data["ids"] == list(map(str, range(60)))
    assert sorted(data["views"][0]["image"]) == list(range(60))
