"""What the numbers rest on, and whose methods they are."""

from typing import Any

from shortcut_audit.core.blocks import Section, Table, Text
from shortcut_audit.study.schema import Study

PACKAGES = ("shortcut-audit", "snakemake", "torch", "timm", "numpy", "pandas", "optuna")


def provenance_section(study: Study, record: dict[str, Any]) -> Section:
    packages = record["packages"]
    finding = (
        f"This report comes from the study {study.name} with seed {study.seed}; run.json beside "
        "it holds every setting."
    )
    intervals = Text(
        "Intervals are percentiles of a bootstrap over groups, or over training runs in OODSelect. "
        "The review's intervals come from its standard errors. Intervals show the sampling "
        "variation of the test data, not the randomness of training a model. A percentile interval "
        "has no width where every image gives the same result."
    )
    rows = [
        ["Images (SHA-256)", record["images_sha256"]],
        ["Code (SHA-256)", record["code_sha256"]],
        ["Python", record["python"]],
        *([name, packages[name]] for name in PACKAGES if name in packages),
    ]
    credits = Text(" ".join(audit.credit for audit in study.planned if audit.credit))
    table = Table("Inputs and software.", ["Item", "Version"], rows)
    return Section("provenance", "Methods and provenance", [finding], [intervals, credits, table])
