"""Forecasts of real shifts, where the patients differ too.

    SHORTCUT_AUDIT_DATA=DIR python benchmarks/shifts.py [--folder KEPT]

The shipped studies `nih` and `ham10000` run with six models, the second with all of its sites.
Each target's prevalence is given.
"""

import pandas as pd
from forecasting import SCORES, by_forecaster, recorded_errors, stress_tests
from measuring import data, main, size, tell
from workflows import run_study, shipped, shrunk

from shortcut_audit.api import read_table

OTHER_SITES = ("vidir_molemax", "vienna_dias")
# These settings were chosen on validation lesions.
SKIN_FLOW = {
    "kind": "flow",
    "steps": 2500,
    "even_levels": True,
    "solver_steps": 8,
    "augment": {"flip": True, "shift": 0.04},
    "noise_levels": [0.1, 30],
}


def studies():
    nih, ham = shipped("nih"), shipped("ham10000")
    nih["dataset"]["root"] = str(data("nih-chestxray14"))
    ham["dataset"]["root"] = str(data("ham10000"))
    ham["shifts"] += [ham["shifts"][0] | {"target": [site]} for site in OTHER_SITES]
    nih["generators"].append("local")
    ham["generators"] = ["local", SKIN_FLOW]
    return size([nih, ham], [nih | {"shifts": nih["shifts"][:1]}])


def with_prevalences(study, samples):
    test = samples.query("split == 'test'")
    targets = {shift["target"][0]: shift["attribute"] for shift in study["shifts"]}
    shares = {
        value: float(test["label"][test[name] == value].mean()) for value, name in targets.items()
    }
    return study | {"new_site": {"prevalence_at": shares}}


def samples_of(folder, study):
    return read_table(run_study(folder, shrunk(study), "samples") / "samples.parquet")


def answers(results):
    """Prints the errors of the report's answer, and the checks of the generators."""
    rows = pd.concat(read_table(folder / "new_site/summary.parquet") for folder in results)
    errors = {}
    for rate in ("sensitivity", "specificity"):
        values = rows[rows["metric"] == rate].pivot(index=["shift", "model"], columns="method")[
            "value"
        ]
        errors[rate] = values.sub(values["measured"], axis=0).abs().groupby("shift").mean().T
        errors[rate]["all"] = errors[rate].mean(axis=1)
        print(f"\nMAE of the {rate}\n{errors[rate].round(3).to_string()}")
    checks = pd.concat(read_table(f) for r in results for f in r.glob("stress/*/checks.parquet"))
    print(
        checks[["shift", "generator", "metric", "value", "limit", "verdict"]].round(2).to_string()
    )
    summary = pd.concat(read_table(folder / "stress/summary.parquet") for folder in results)
    forecasts = summary.query("test == 'counterfactual'")
    is_used = forecasts["unreliable"].isna().groupby([forecasts["shift"], forecasts["generator"]])
    kept = checks.query("metric == 'unchanged' and attribute == 'sex' and generator == 'flow'")
    error = errors["specificity"].at["estimate", "all"]
    trusted = is_used.all().groupby("shift").any().sum()
    tell("The answer's error in the FPR", error, most=0.04, form=".3f")
    tell("Shifts with a generator that no check rejects", trusted, least=3, form=".0f")
    tell("Sex kept from PA to AP", kept["value"].item(), least=0.9, form=".0%")


def measure(folder):
    given = [with_prevalences(study, samples_of(folder, study)) for study in studies()]
    summary, agreement = stress_tests(folder, given)
    recorded_errors(agreement, "Real")
    for score in SCORES:
        rows = summary.query(f"metric == '{score}' and test in ('counterfactual', 'real')")
        means = by_forecaster(rows).pivot_table("value", "test", "shift")
        print(f"The mean {score}\n{means.round(3).to_string()}")
    answers([folder / "results" / study["name"] for study in given])


if __name__ == "__main__":
    main(measure)
