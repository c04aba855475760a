"""The time and memory of `audit_predictions`: beside fairlearn, on CheXNet, and as rows grow.

    python benchmarks/tables.py

fairlearn's MetricFrame gets the same rows, levels and 1,000 draws, for five of our metrics.
The targets for time allow twice the published figures, which a slower CPU takes.
"""

import resource
import time
from functools import partial

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, true_negative_rate, true_positive_rate
from measuring import data, in_a_new_process, main, size, tell
from sklearn.metrics import precision_score, roc_auc_score

from shortcut_audit.api import audit_predictions

ATTRIBUTES = ["Patient Gender", "View Position", "Patient Age"]
THRESHOLD = 0.12  # Near the prevalence of effusion.
ROWS = size([125_000, 250_000, 500_000, 1_000_000], [1000, 2000])
DRAWS = size(1000, 2)  # As many as ours.


def chexnet():
    table = pd.read_csv(data("chexnet-predictions") / "predictions.csv.gz", nrows=size(None, 2000))
    return table.assign(y=table["Finding Labels"].str.contains("Effusion").astype(int))


def ours(table, attributes=ATTRIBUTES):
    """CPU seconds, with the report."""
    start = time.process_time()
    result = audit_predictions(table, "y", "prob_Effusion", attributes, "Patient ID", THRESHOLD)
    result._repr_html_()
    return time.process_time() - start


def theirs(table, attribute):
    def decided(metric, labels, scores):
        return metric(labels, (scores >= THRESHOLD).astype(int))

    rates = {
        "sensitivity": true_positive_rate,
        "specificity": true_negative_rate,
        "ppv": precision_score,
        "npv": partial(precision_score, pos_label=0),
    }
    metrics = {name: partial(decided, rate) for name, rate in rates.items()}
    start = time.process_time()
    MetricFrame(
        metrics=metrics | {"auc": roc_auc_score},
        y_true=table["y"],
        y_pred=table["prob_Effusion"],
        sensitive_features=table[attribute],
        n_boot=DRAWS,
        ci_quantiles=[0.025, 0.975],
        random_state=0,
    )
    return time.process_time() - start


def grown(rows):
    """Copies of the table with patients of their own. The peak is that of the whole process."""
    table = chexnet()[["y", "prob_Effusion", "Patient ID", *ATTRIBUTES]]
    copies, places = divmod(np.arange(rows), len(table))
    table = table.iloc[places].reset_index(drop=True)
    table["Patient ID"] += 100_000 * copies
    table["prob_Effusion"] *= np.random.default_rng(0).uniform(0.99, 1, rows)
    return ours(table), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure():
    real = chexnet()
    tell("CPU seconds by sex, view and age", ours(real), most=2.2, form=".1f")
    quick, slow = ours(real, "View Position"), theirs(real, "View Position")
    tell("By view alone", quick, most=1.6, form=".1f")
    tell("Speed-up over fairlearn", slow / quick, least=100, form=".0f")
    for rows in ROWS:
        seconds, peak = in_a_new_process(grown, rows)
        print(f"{rows:,} rows: {seconds:.1f} CPU s, {peak:.2f} GB")
    tell("For a million rows", seconds, most=38, form=".0f")
    tell("Their peak GB", peak, most=1, form=".1f")


if __name__ == "__main__":
    main(measure)
