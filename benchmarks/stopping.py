"""How often early stopping changes a verdict, for one edit with a known effect on 400 images.

PYTHONPATH=tests python benchmarks/stopping.py
"""

import sys

import pandas as pd
from flipping import outcome, raised, swapped
from measuring import tell

# The limits are 0.1 for a rise, and 0.15 for the share of decisions that change.
EDITS = [*((raised, size) for size in (0.02, 0.05, 0.1, 0.2)), (swapped, 0.15)]
RUNS = 500


def runs(edit, stops):
    for seed in range(RUNS):
        (finding,), counts = outcome({"blur=1": edit}, seed, stops)
        yield {verdict: finding.verdict == verdict for verdict in ("pass", "fail")} | dict(counts)


if __name__ == "__main__":
    means = {
        (edit[0].__name__, edit[1], stops): pd.DataFrame(runs(edit, stops)).mean()
        for edit in EDITS
        for stops in (False, True)
    }
    print(table := pd.DataFrame(means).T.rename(columns={"blur=1": "images"}).round(3))
    added = (table.xs(True, level=2) - table.xs(False, level=2)).loc[
        [("raised", 0.1), ("swapped", 0.15)]
    ]
    sys.exit(
        not tell(
            "Points of error added at a limit",
            100 * added[["pass", "fail"]].max(axis=None),
            most=0.5,
        )
    )
