"""The time and memory of `audit_predictions`: beside fairlearn, on CheXNet, and as rows grow.

    python benchmarks/tables.py

fairlearn's MetricFrame gets the same rows, levels and 1,000 draws, for five of our metrics.
"""

import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, true_negative_rate, true_positive_rate
from sklearn.metrics import precision_score, roc_auc_score

from shortcut_audit.api import audit_predictions

ATTRIBUTES, THRESHOLD = ["Patient Gender", "View Position", "Patient Age"], 0.12
ROWS = (125_000, 250_000, 500_000, 1_000_000)


def chexnet():
    file = Path(os.environ["SHORTCUT_AUDIT_DATA"], "chexnet-predictions/predictions.csv.gz")
    table = pd.read_csv(file)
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
        n_boot=1000,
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


if __name__ == "__main__":
    real = chexnet()
    print(f"One task by sex, view and age, with its imports: {ours(real):.1f} CPU s")
    quick, slow = ours(real, ATTRIBUTES[1]), theirs(real, ATTRIBUTES[1])
    print(f"By view: {quick:.2f} CPU s, and fairlearn {slow:.0f}: {slow / quick:.0f} times as long")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for count, (seconds, peak) in zip(ROWS, pool.map(grown, ROWS), strict=True):
            print(f"{count:,} rows: {seconds:.1f} CPU s, {peak:.2f} GB")
