"""The control and the repaired model on the judged groups, with their paired difference."""

import pandas as pd

from shortcut_audit.audits.repair.cells import Cells
from shortcut_audit.audits.repair.results import CHANGE, CONTROL, SUMMARY_KEYS
from shortcut_audit.audits.repair.scores import DEPENDENCES, Answers, Scorer, largest_dependence
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.estimates import Change, Estimate, Proportion
from shortcut_audit.core.summaries import summary_table


def proof(name: str, cells: Cells, before: Answers, after: Answers, seed: int) -> pd.DataFrame:
    scorer = Scorer(cells, Bootstrap(cells.groups, seed))
    old, new, rows = scorer(before), scorer(after), []
    largest = largest_dependence(old)
    for key, score in old.items():
        versions = {CONTROL: score.replicates, name: new[key].replicates}
        versions[CHANGE] = versions[name] - versions[CONTROL]
        for model, replicates in versions.items():
            is_signed = model == CHANGE or key.metric in DEPENDENCES
            statistic = (
                Change(replicates, [score.groups])
                if is_signed
                else Proportion(replicates, score.groups)
            )
            keys = key._asdict() | {"model": model, "is_largest": key == largest}
            rows.append(Estimate(key.metric, score.n, statistic, None, keys).to_row())
    return summary_table(rows, SUMMARY_KEYS)
