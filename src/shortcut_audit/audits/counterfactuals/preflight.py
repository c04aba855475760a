"""What the causal graph and its interventions need of the data."""

import pandas as pd

from shortcut_audit.audits.counterfactuals.audit import CounterfactualsAudit
from shortcut_audit.core.errors import problems_in
from shortcut_audit.data.variables import variables_of
from shortcut_audit.generators.interventions import new_values


def problems(audit: CounterfactualsAudit, samples: pd.DataFrame) -> list[str]:
    study, messages = audit.study, list[str]()
    for name, node in study.nodes.items():
        with problems_in(messages):
            variables_of(samples, {name: node})
    for intervention in study.interventions if not messages else []:
        with problems_in(messages):
            new_values(samples, study.nodes, intervention, audit.settings.split, study.seed)
    return messages
