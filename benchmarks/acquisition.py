"""Does the acquisition check find the sources of real collections, which it is not told?

python benchmarks/acquisition.py [--development] [--whole]

It needs SHORTCUT_AUDIT_DATA, and downloads two backbones. It sees pixels and scores alone.
With --whole, the small CNNs go through `audit`, so that discovery's findings count too.
With --development, it takes the collections that the check was tuned on.
"""

import numpy as np
import pandas as pd
from measuring import main, tell, tell_share
from scipy.ndimage import uniform_filter
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sources import KERMANY, KINDS, NO_EDITS, chosen, images_of

from shortcut_audit.api import audit
from shortcut_audit.audits.acquisition.run import run
from shortcut_audit.core.findings import worst
from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.tasks import with_complement
from shortcut_audit.core.wording import one
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.models.classifier import Classifier

# A model relies on the source from this difference in decisions on.
RELIES = 0.3
FEWEST_IN_A_CELL = 10  # A rate of fewer images is mostly noise.


def within(test, scores, strata):
    """The AUC within strata, each of which weighs positives x negatives / size."""
    parts = [own for _, own in test.assign(score=scores).groupby(strata)]
    parts = [own for own in parts if own["label"].nunique() > 1]
    areas = [roc_auc_score(own["label"], own["score"]) for own in parts]
    return np.average(areas, weights=[len(own) * own["label"].var(ddof=0) for own in parts])


def true_difference(test, flagged):
    """The largest difference in decisions between a source and the rest, within the classes."""
    largest = 0
    for source in test["source"].unique():
        cells = pd.Series(flagged, test.index).groupby([test["label"], test["source"] == source])
        rates = cells.mean().where(cells.size() >= FEWEST_IN_A_CELL).unstack()
        largest = np.fmax(largest, abs(rates.diff(axis=1)[True].mean()))
    return largest


def propensity_of(test, images):
    """The baseline: what extra trees make of a thumbnail's outer two pixels."""
    small = images.reshape(*images.shape[:2], 32, 2, 32, 2).mean(axis=(3, 5))
    deviations = np.abs(small - uniform_filter(small, (0, 0, 3, 3)))
    border = np.pad(np.zeros((28, 28), bool), 2, constant_values=True)
    features = np.c_[small[..., border], deviations[..., border]].reshape(len(images), -1)
    trees = ExtraTreesClassifier(100, min_samples_leaf=5, random_state=0)
    known = {"groups": test["group_id"], "cv": GroupKFold(5), "method": "predict_proba"}
    return cross_val_predict(trees, features, test["label"], **known)[:, 1]


def cohort_of(collection):
    test = collection.test
    samples = test[["label", "group_id", "split"]].reset_index(drop=True)
    samples = samples.assign(sample_id=samples.index.astype(str), class_name=test["label"].array)
    return Cohort(samples.astype({"class_name": str}), images_of(collection.organ)[test.index])


def rows_of(collection):
    test, cohort = collection.test, cohort_of(collection)
    bands = pd.qcut(propensity_of(test, cohort.images), 10, labels=False, duplicates="drop")
    is_pooled = len(collection.sources) > 1
    for kind in KINDS:
        for is_balanced in (False, True)[: 1 + is_pooled]:
            scores = collection.scores(kind, is_balanced)
            found = run(cohort, Classifier(kind, with_complement(scores)), Criteria())
            adjusted, finding = one(found.summary, metric="adjusted_auc"), found.findings.iloc[0]
            truth = within(test, scores, test["source"])
            yield {
                "collection": collection.name,
                "kind": kind,
                "model": ("twin" if is_balanced else "plain") if is_pooled else "one source",
                "truth": truth,
                "plain": roc_auc_score(test["label"], scores) - truth,
                "baseline": within(test, scores, bands) - truth,
                "adjusted": adjusted["value"] - truth,
                "holds": adjusted["low"] <= truth <= adjusted["high"],
                "width": adjusted["high"] - adjusted["low"],
                "difference": true_difference(test, found.looks["flagged"].to_numpy()),
                "verdict": finding["verdict"],
                "case": finding["title"][:12],
            }


def whole_rows(collection):
    test, images = collection.test, images_of(collection.organ)
    known = images[test.index], test["label"].array, None, test["group_id"].array
    for is_balanced in (False, True)[: 1 + (is_pooled := len(collection.sources) > 1)]:
        model = collection.model("small_cnn", is_balanced)
        result = audit(model, *known, progress=False, **NO_EDITS)
        verdicts = result.findings.groupby("check")["verdict"].agg(worst)
        verdicts = verdicts[["acquisition", "hidden_shortcut"]]
        yield {
            "collection": collection.name,
            "model": ("twin" if is_balanced else "plain") if is_pooled else "one source",
            "difference": true_difference(test, result.tables["looks"]["flagged"].to_numpy()),
            **verdicts,
            "verdict": worst(verdicts),
        }


def tell_estimates(rows):
    errors = rows[["plain", "baseline", "adjusted"]].abs().mean()
    print(f"{len(rows)} models. The mean width of the interval is {rows['width'].mean():.2f}.")
    tell("Mean error of the plain AUC", errors["plain"], form=".3f")
    tell("Of the baseline", errors["baseline"], form=".3f")
    tell("Of `adjusted_auc`", errors["adjusted"], most=0.025, form=".3f")
    tell("Intervals holding the truth", rows["holds"].mean(), least=0.9, form=".0%")


def tell_verdicts(rows, suffix):
    relies = rows["difference"] >= RELIES
    print(pd.crosstab([relies.rename("relies"), rows["model"]], rows["verdict"]))
    reliant = rows.loc[relies, "verdict"]
    controls = rows.loc[~relies & (rows["model"] != "plain"), "verdict"]
    tell_share(f"Reliant models failed{suffix}", reliant == "fail", least=0.9)
    tell_share(f"Reliant models passed{suffix}", reliant == "pass", most=0)
    tell_share(f"Controls failed{suffix}", controls == "fail", most=0.05)


def measure(development=False, whole=False):
    audited = whole_rows if whole else rows_of
    rows = pd.DataFrame([row for collection in chosen(development) for row in audited(collection)])
    print(rows.round(2).to_string(index=False))
    print(pd.DataFrame(audited(KERMANY)).round(2).to_string(index=False))
    if not whole:
        tell_estimates(rows)
    tell_verdicts(rows, ", with discovery" if whole else "")


if __name__ == "__main__":
    main(measure)
