"""Does a repair remove real sources and planted cues, spare clean models, and stay cheap?

python benchmarks/repair.py [real | planted | clean | cost] [--development]

It uses the models of acquisition.py and discovery.py. Each is judged on patients that its repair
never saw, and a repair that is not recommended counts as none.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import sources
import torch
from acquisition import RELIES, propensity_of, true_difference, within
from cues import DEVELOPMENT
from discovery import FOLDER, LEAST_RELIANCE, clean_trials, cued_trials, in_parallel
from heads import WITH_COLUMN, WITHOUT_COLUMN, Known, evenly
from layers import features_of, outputs_of, scores_of
from measuring import IS_TINY, main, seconds, size, table, tell, tell_share
from planted import TIED, cued_images, real_images
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

from shortcut_audit.api import audit, repair
from shortcut_audit.core.limits import Limits

COLUMN = "with the column"
NOTHING = "nothing named"
TITLES = {
    COLUMN: "**With the column**",
    "balanced_refit": "Balanced refit",
    "erased_refit": "Erasure, then refit",
    NOTHING: "**Nothing named**",
    "overlap_weights": "Overlap weights",
    "evals": "EVaLS",
    "xrm": "XRM",
}
# The edits of the audit that ends a repair change nothing about that repair.
QUIET = {"progress": False, "heat_maps": 0, **sources.NO_EDITS}
# Each repair audits its model twice, which takes DINOv2 hours on a CPU.
KINDS = size(["resnet18", "small_cnn"], ["resnet18"])
# A real model is also judged on up to this many images that its collection left out.
MOST_LEFT_OUT = 4000
# The timed images are enlarged by this factor, to 192 px.
ENLARGEMENT = size(3, 1)


@dataclass(frozen=True)
class Case:
    keys: dict
    model: torch.nn.Module
    images: np.ndarray
    # Their `label, group_id, column`, and a thumbnail of each for the baseline.
    samples: pd.DataFrame
    thumbnails: np.ndarray
    features: np.ndarray
    # Takes some rows, a function from features to scores, and a threshold.
    truth: Callable

    def rows(self):
        return [*self.repairs(), *self.baselines()]

    def repairs(self):
        yield self.repaired(COLUMN, self.samples[["column"]], remove="column", discovery=False)
        yield self.repaired(NOTHING, None)

    def repaired(self, way, attributes, **options):
        given = self.images, self.samples["label"], attributes, self.samples["group_id"]
        result = repair(self.model, *given, **options, **QUIET)
        unseen = result.tables["cases"]["sample_id"].astype(int).to_numpy()
        row = self.judged(unseen, lambda own: scores_of(result.model, own), result.threshold)
        return row | {"way": way, "recommended": result.recommended}

    def baselines(self):
        """Each fits on half of the patients, and flags as many of either class as the old model."""
        groups = self.samples["group_id"]
        fits = groups.isin(groups.drop_duplicates().sample(frac=0.5, random_state=0)).to_numpy()
        samples, features = self.samples[fits], self.features[fits]
        scaled, old = StandardScaler().fit(features).transform, scores_of(self.model, features)
        labels, column = samples["label"].to_numpy(), samples["column"].to_numpy()
        propensity = propensity_of(samples, self.thumbnails[fits])
        known = Known(scaled(features), labels, old, column, propensity)
        passed = {"q": np.average(old < 0.5, weights=evenly(labels)), "weights": evenly(labels)}
        for baseline in WITH_COLUMN + WITHOUT_COLUMN:
            head = baseline(known)
            threshold = np.quantile(head(known.features), method="inverted_cdf", **passed)
            row = self.judged(np.flatnonzero(~fits), lambda own, f=head: f(scaled(own)), threshold)
            yield row | {"way": baseline.__name__, "recommended": np.nan}

    def judged(self, rows, score, threshold):
        before = self.truth(rows, lambda own: scores_of(self.model, own), 0.5)
        after = self.truth(rows, score, threshold)
        names = "gap_before", "auc_before", "gap", "auc"
        return self.keys | dict(zip(names, (*before, *after), strict=True))


def real_case(collection, kind):
    """The gap is that between the true sources, and the AUC that within them."""
    model, test, eligible = collection.model(kind, False), collection.test, collection.eligible
    rest = eligible[~eligible["group_id"].isin(collection.samples["group_id"])]
    every = pd.concat([test, rest.sample(min(len(rest), MOST_LEFT_OUT), random_state=0)])
    features = np.array(collection.features(kind, model, every.index))

    def truth(rows, score, threshold):
        rows = np.r_[rows, len(test) : len(every)]
        own, scores = every.iloc[rows], score(features[rows])
        return true_difference(own, scores >= threshold), within(own, scores, own["source"])

    samples = test.assign(column=test["source"]).reset_index(drop=True)
    images, thumbnails = (collection.images(own)[test.index] for own in (kind, "small_cnn"))
    keys = {"name": collection.name, "kind": kind}
    return Case(keys, model, images, samples, thumbnails, features[: len(test)], truth)


def planted_case(trial, cue):
    """The gap is what toggling the cue changes, and half of each class has it for the AUC."""
    model, test = trial.classifier(), trial.samples.query("split == 'test'")
    images, carries = (own[test.index] for own in trial.mixed(cue, TIED, "audit"))
    versions = real_images(FOLDER, trial.dataset)[1], cued_images(FOLDER, trial.dataset, cue)
    plain, cued = (features_of(model, own[test.index]) for own in versions)
    samples = test.assign(column=carries).astype({"label": int}).reset_index(drop=True)

    def truth(rows, score, threshold):
        without, with_it, labels = score(plain[rows]), score(cued[rows]), samples["label"][rows]
        change = pd.Series(1.0 * (with_it >= threshold) - (without >= threshold), rows)
        area = roc_auc_score(np.r_[labels, labels], np.r_[without, with_it])
        return abs(change.groupby(labels).mean().mean()), area

    kind = "development cue" if cue in DEVELOPMENT else "held-out cue"
    keys = {"name": f"{trial.dataset} {cue.__name__} {trial.seed}", "kind": kind}
    features = np.where(carries[:, None], cued, plain)
    return Case(keys, model, images, samples, images, features, truth)


def means_of(rows):
    columns = ["gap_before", "gap", "auc_before", "auc", "recommended"]
    rows = rows.astype({"recommended": float})
    print(rows[rows["way"].isin([COLUMN, NOTHING])].round(2).to_string(index=False))
    print(rows.groupby(["kind", "way"], sort=False)[columns].mean().round(3))
    means = rows.groupby("way", sort=False)[columns].mean()
    print(f"{(rows['way'] == COLUMN).sum()} models:", means.round(3), sep="\n")
    return means


def record(means, models):
    """Each cell goes from before the repair to after it."""
    cells = {
        TITLES[way]: {
            f"{models}: gap": f"{own['gap_before']:.2f}→{own['gap']:.2f}",
            f"{models}: AUC": f"{own['auc_before']:.3f}→{own['auc']:.3f}",
        }
        for way, own in means.loc[list(TITLES)].iterrows()
    }
    table("Repair", pd.DataFrame(cells).T)


def of_real(job):
    collection, kind = job
    flagged = collection.scores(kind, False) >= 0.5
    is_reliant = true_difference(collection.test, flagged) >= size(RELIES, 0)
    return real_case(*job).rows() if is_reliant else []


def real(development=False):
    jobs = product([own for own in sources.chosen(development) if len(own.sources) > 1], KINDS)
    means = means_of(in_parallel("repair-real", of_real, jobs))
    record(means, "Real")
    for way, most in ((COLUMN, 0.25), (NOTHING, 0.5)):
        own = means.loc[way]
        tell(f"Real gap, {way}", own["gap"], of=own["gap_before"], most=most)
        tell(f"Real AUC, {way}", own["auc"], least=own["auc_before"], form=".3f")


def of_planted(trial):
    is_reliant = trial.reliance(trial.cue) >= LEAST_RELIANCE
    return planted_case(trial, trial.cue).rows() if is_reliant else []


def planted(development=False):
    trials = cued_trials(development, seeds=2)[: size(None, 1)]
    means = means_of(in_parallel("repair-planted", of_planted, trials))
    record(means, "Planted")
    tell(f"Planted gap, {COLUMN}", means.at[COLUMN, "gap"], most=0.06)
    tell(f"Planted gap, {NOTHING}", means.at[NOTHING, "gap"], most=0.15)


def of_clean(job):
    trial, cue = job
    is_clean = abs(trial.reliance(cue)) < size(Limits().reliance, np.inf)
    return [*planted_case(*job).repairs()] if is_clean else []


def clean(development=False):
    """Models that were trained without any cue, on images in which one is tied to the label."""
    rows = in_parallel("repair-clean", of_clean, clean_trials(development))
    means_of(rows)
    tell_share("Repairs recommended for clean models", rows["recommended"], most=0.05)
    tell("Their largest loss of AUC", (rows["auc_before"] - rows["auc"]).max(), most=0.01)


def cost():
    collection = sources.DEVELOPMENT[0]
    model = collection.model(size("resnet18", "small_cnn"), False)
    test = collection.test.head(1500)
    images = sources.images_of(collection.organ)[test.index]
    images = images.repeat(ENLARGEMENT, 2).repeat(ENLARGEMENT, 3)
    given = model, images, test["label"], test[["source"]], test["group_id"]
    options = size({"progress": False}, QUIET)
    plain = seconds(outputs_of, model, images)
    audited = seconds(audit, *given, **options)
    results = []
    took = seconds(lambda: results.append(repair(*given, remove="source", **options)))
    assert results[0].recommended or IS_TINY, "No repair was recommended, so its cost is unknown."
    print(f"A plain pass takes {plain:.0f} s, an audit {audited:.0f} s, a repair {took:.0f} s.")
    tell("A repair's time, in audits", took / audited, most=1.5)


if __name__ == "__main__":
    main(real, planted, clean, cost)
