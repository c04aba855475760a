"""How the time and memory of `audit_predictions`, with its report, grow with each dimension.

The scores are simulated. The model is worse at one site, so that the report has findings.
"""

import resource
import time

import numpy as np
import pandas as pd
from measuring import in_a_new_process, main, size, table, tell
from scipy.special import expit, softmax

from shortcut_audit.api import audit_predictions

# Each dimension's smaller size, which is measured beside ten times as much.
SMALLER = {"rows": size(22_000, 300), "tasks": size(10, 1), "classes": 4, "sites": 20}
SMALLER["attributes"] = size(4, 2)
USUAL = {"rows": SMALLER["rows"], "tasks": 1, "classes": 2, "sites": 4, "attributes": 3}
FACTOR = size(10, 2)


def simulated(rows, tasks, classes, sites, attributes):
    """The arguments of the call. Every third further attribute is a number."""
    random, patients = np.random.default_rng(0), np.arange(rows) // 2
    columns = {"site": random.integers(sites, size=rows)[patients].astype(str)}
    columns["site"] = np.char.add("site ", columns["site"])
    for number in range(1, attributes):
        values = random.choice(list("abc"), rows) if number % 3 != 2 else random.normal(50, 9, rows)
        columns[f"attribute_{number}"] = values[patients]
    skill = np.where(columns["site"] == "site 0", 0.5, 2)[:, None]
    if classes > 2:
        labels = random.integers(classes, size=rows)
        logits = 2 * skill * np.eye(classes)[labels] + random.normal(size=(rows, classes))
        scores, truth = softmax(logits, axis=1), {"label": labels}
    else:
        labels = random.random((rows, tasks)) < 0.15
        scores = expit(skill * labels + random.normal(size=labels.shape) - 2)
        truth = {f"finding_{number}": own for number, own in enumerate(labels.T)}
    scored = {f"score_{number}": own for number, own in enumerate(scores.T)}
    frame = pd.DataFrame(columns | truth | scored | {"patient": patients})
    label, score = ([*own] if len(own) > 1 else next(iter(own)) for own in (truth, scored))
    return frame, label, score, [*columns], "patient"


def cost(sizes):
    """CPU seconds, and the peak MB of the process. A small call has done the imports."""
    audit_predictions(*simulated(**USUAL | {"rows": 300}))._repr_html_()
    arguments, start = simulated(**sizes), time.process_time()
    audit_predictions(*arguments)._repr_html_()
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def growth():
    rows = {}
    for name, few in SMALLER.items():
        (before, little), (after, much) = (
            in_a_new_process(cost, USUAL | {name: count}) for count in (few, FACTOR * few)
        )
        rows[f"{FACTOR * few:,} {name}"] = after, after / before, much, much / little
    frame = pd.DataFrame(rows, ["CPU seconds", "Times", "MB", "Times the memory"]).T
    table("Tenfold", frame, form=dict.fromkeys(frame, ".1f") | {"MB": ".0f"})
    tell("The steepest growth", frame.filter(like="Times").max(axis=None), most=12, form=".1f")
    tasks = frame["CPU seconds"].filter(like="tasks").item()
    tell("CPU seconds for a hundred tasks", tasks, most=60, form=".0f")


if __name__ == "__main__":
    main(growth)
