"""How often early stopping changes a verdict, for edits with known effects on 400 images."""

import pandas as pd
from flipping import outcome, raised, swapped
from measuring import main, size, table, tell

RUNS = size(500, 2)
MILD = dict.fromkeys(["gamma=2", "gamma=0.5", "hue=0.1"], (raised, 0.04))
# The limits are 0.1 for a rise, and 0.15 for the share of decisions that change.
AT_A_LIMIT = {
    "0.1, the limit": {"blur=2": (raised, 0.1)},
    "15% flip, the limit": {"blur=2": (swapped, 0.15)},
    "0.1, and half at half the strength": {"blur=1": (raised, 0.05), "blur=2": (raised, 0.1)},
}
OTHERS = {
    "0.02": {"blur=2": (raised, 0.02)},
    "0.05": {"blur=2": (raised, 0.05)},
    "0.2": {"blur=2": (raised, 0.2)},
    "0.1 at half the strength only": {"blur=1": (raised, 0.1), "blur=2": (raised, 0)},
    "0.17, beside 0.1 and three of 0.04": MILD
    | {"blur=2": (raised, 0.17), "noise=0.1": (swapped, 0.1)},
}


def means(edits, stops):
    runs = (outcome(edits, seed, stops) for seed in range(RUNS))
    rows = [
        {"Pass": own.verdict == "pass", "Fail": own.verdict == "fail", "Images": counts.mean()}
        for (own,), counts in runs
    ]
    return pd.DataFrame(rows).mean()


def error_rates():
    cases = AT_A_LIMIT | OTHERS
    whole, stopped = (
        pd.DataFrame({name: means(edits, stops) for name, edits in cases.items()}).T
        for stops in (False, True)
    )
    cells = {
        verdict: whole[verdict].combine(stopped[verdict], "{:.1%}/{:.1%}".format)
        for verdict in ("Pass", "Fail")
    }
    table("Effects", pd.DataFrame(cells).join(stopped["Images"]), form={"Images": ".0f"})
    added = (stopped - whole).loc[list(AT_A_LIMIT), ["Pass", "Fail"]]
    tell("Points of error added at a limit", 100 * added.max(axis=None), most=0.5, form=".1f")


if __name__ == "__main__":
    main(error_rates)
