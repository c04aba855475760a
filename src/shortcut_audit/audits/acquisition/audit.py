"""Decides when the acquisition check runs."""

from shortcut_audit.audits.acquisition.config import Acquisition
from shortcut_audit.audits.audit import JUDGED, ModelAudit
from shortcut_audit.core.limits import Criteria


class AcquisitionAudit(ModelAudit[Acquisition]):
    """It needs only a model's scores, so it also examines a table that comes with images."""

    config = Acquisition
    title = "the acquisition check"
    credit = (
        "The adjusted AUC is the covariate-adjusted one of Janes and Pepe (2008), with the overlap "
        "weights of Li, Morgan and Zaslavsky (2018)."
    )
    needs_images = False
    reads_images = True
    outputs = (*JUDGED, "divisions.parquet", "looks.parquet")
    joined = ("summary", "divisions", "looks")

    def run_settings(self, model: str) -> Criteria:
        return self.study.part(Criteria)


AUDIT = AcquisitionAudit
