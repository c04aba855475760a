from shortcut_audit.audits.brightness.checks import Levels
from shortcut_audit.audits.brightness.config import Brightness

from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.samples import tested
from shortcut_audit.models.forward_pass import NetworkClassifier


def run(cohort: Cohort, classifier: NetworkClassifier, settings: Brightness) -> Levels:
    rows = tested(cohort.samples)[["sample_id"]]
    levels = cohort.images[rows.index].mean(axis=(1, 2, 3))
    return Levels(rows.assign(level=levels, score=classifier.scores[rows.index, -1]))
