from dataclasses import dataclass

import pandas as pd

from shortcut_audit.audits.protocol import Checks
from shortcut_audit.core.checks import Check
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.storage import Stored

BRIGHTNESS = Check("brightness", "Brightness", advice="Train on darker and brighter images.")


@dataclass(frozen=True)
class Levels(Stored):
    levels: pd.DataFrame


def evaluate(audit, cohort, results):
    findings = []
    for model, found in results.items():
        correlation = found.levels["level"].corr(found.levels["score"])
        verdict = "pass" if abs(correlation) <= audit.settings.most else "fail"
        reason = f"The scores go with the brightness by {correlation:.2f}."
        findings.append(BRIGHTNESS.finding(verdict, reason).about(model=model))
    return AuditResult.of(findings)


CHECKS = Checks(dict[str, Levels], evaluate)
