"""Forecasts of real shifts, where the patients differ too. There is no target to meet.

    SHORTCUT_AUDIT_DATA=DIR python benchmarks/shifts.py [--folder KEPT]

The shipped studies `nih` and `ham10000` run with six models, the second with all of its sites.
Each has the default generator and a flow.
"""

import yaml
from forecasting import HOME, by_forecaster, compared, data, in_folder, options, stress_tests

OTHER_SITES = ("vidir_molemax", "vienna_dias")


def shipped(name, folder):
    study = yaml.safe_load((HOME / "config" / "studies" / f"{name}.yaml").read_text())
    study["dataset"]["root"] = str(data(folder))
    return study


def main(folder):
    nih, ham = shipped("nih", "nih-chestxray14"), shipped("ham10000", "ham10000")
    ham["shifts"] += [ham["shifts"][0] | {"target": [site]} for site in OTHER_SITES]
    nih["generators"], ham["generators"] = ["local", *nih["generators"]], ["local", "flow"]
    summary, agreement = stress_tests(folder, [nih, ham])
    for score in ("fpr_change", "auc_change"):
        compared(agreement, score)
        rows = summary.query(f"metric == '{score}' and test in ('counterfactual', 'real')")
        rows = by_forecaster(rows)
        print(
            f"The mean {score}\n{rows.pivot_table('value', 'test', 'shift').round(3).to_string()}"
        )


if __name__ == "__main__":
    in_folder(options(__doc__).parse_args().folder, main)
