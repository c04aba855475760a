import pandas as pd

from shortcut_audit.audits.protocol import Checks
from shortcut_audit.core.checks import Check
from shortcut_audit.core.results import AuditResult

BRIGHTNESS = Check("brightness", "Brightness", advice="Collect brighter images.", role="data")


def evaluate(audit, cohort, levels):
    mean = levels["level"].mean()
    verdict = "pass" if mean >= audit.settings.least else "fail"
    return AuditResult.of([BRIGHTNESS.finding(verdict, f"The mean grey level is {mean:.0f}.")])


CHECKS = Checks(pd.DataFrame, evaluate)
