"""Forecasts of real shifts, where the patients differ too.

    SHORTCUT_AUDIT_DATA=DIR python benchmarks/shifts.py [--folder KEPT]

The shipped studies `nih` and `ham10000` run with six models, the second with all of its sites.
Each target's prevalence is given.
"""

import sys

import pandas as pd
import yaml
from forecasting import HOME, by_forecaster, compared, data, in_folder, options, stress_tests
from measuring import tell
from studies import RUN, run

from shortcut_audit.api import read_table

OTHER_SITES = ("vidir_molemax", "vienna_dias")
# These settings were chosen on validation lesions.
SKIN_FLOW = {"kind": "flow", "steps": 2500, "even_levels": True, "solver_steps": 8}
SKIN_FLOW |= {"augment": {"flip": True, "shift": 0.04}, "noise_levels": [0.1, 30]}


def shipped(name, folder):
    study = yaml.safe_load((HOME / "config" / "studies" / f"{name}.yaml").read_text())
    study["dataset"]["root"] = str(data(folder))
    return study


def studies():
    nih, ham = shipped("nih", "nih-chestxray14"), shipped("ham10000", "ham10000")
    ham["shifts"] += [ham["shifts"][0] | {"target": [site]} for site in OTHER_SITES]
    nih["generators"].append("local")
    return [nih, ham | {"generators": ["local", SKIN_FLOW]}]


def with_prevalences(study, samples):
    test = samples.query("split == 'test'")
    targets = {shift["target"][0]: shift["attribute"] for shift in study["shifts"]}
    shares = {
        value: float(test["label"][test[name] == value].mean()) for value, name in targets.items()
    }
    return study | {"new_site": {"prevalence_at": shares}}


def samples_of(folder, study):
    (folder / "samples.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    run([*RUN, "samples.yaml", "samples"], folder)
    return read_table(folder / "results" / study["name"] / "samples.parquet")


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
    met = [
        tell(
            "The answer's error in the FPR, in points",
            100 * errors["specificity"].at["estimate", "all"],
            most=4,
        ),
        tell(
            "Shifts with a generator that no check rejects",
            is_used.all().groupby("shift").any().sum(),
            least=3,
        ),
        tell("Sex kept from PA to AP, in percent", 100 * kept["value"].item(), least=90),
    ]
    return all(met)


def main(folder):
    given = [with_prevalences(study, samples_of(folder, study)) for study in studies()]
    summary, agreement = stress_tests(folder, given)
    for score in ("fpr_change", "auc_change"):
        compared(agreement, score)
        rows = summary.query(f"metric == '{score}' and test in ('counterfactual', 'real')")
        rows = by_forecaster(rows)
        print(
            f"The mean {score}\n{rows.pivot_table('value', 'test', 'shift').round(3).to_string()}"
        )
    return answers([folder / "results" / study["name"] for study in given])


if __name__ == "__main__":
    sys.exit(not in_folder(options(__doc__).parse_args().folder, main))
