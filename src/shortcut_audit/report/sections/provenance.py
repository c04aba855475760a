"""What the numbers rest on, and whose methods they are."""

from typing import Any

from shortcut_audit.core.blocks import Section, Table
from shortcut_audit.data.config.shifts import title_of
from shortcut_audit.study.schema import Study

PACKAGES = ("shortcut-audit", "snakemake", "torch", "timm", "numpy", "pandas", "optuna")


def provenance_section(study: Study, record: dict[str, Any]) -> Section:
    packages = record["packages"]
    finding = (
        f"This report comes from the study “{study.name}” with seed {study.seed}; run.json beside "
        "it holds every setting."
    )
    intervals = (
        "Intervals are percentiles of a bootstrap over groups, or over training runs in OODSelect. "
        "The review's intervals come from its standard errors. Intervals show the sampling "
        "variation of the test data, not the randomness of training a model. A percentile interval "
        "has no width where every image gives the same result."
    )
    rows = [
        ["Images (SHA-256)", record["images_sha256"]],
        ["Code (SHA-256)", record["code_sha256"]],
        *(["Networks ran on", device] for device in record["devices"]),
        ["Python", record["python"]],
        *([name, packages[name]] for name in PACKAGES if name in packages),
    ]
    credits = " ".join(audit.credit for audit in study.planned if audit.credit)
    table = Table("Inputs and software.", ["Item", "Version"], rows)
    return Section(
        "provenance",
        "Settings and versions",
        [finding],
        [_settings(study), table],
        [intervals, credits],
    )


def _settings(study: Study) -> Table:
    """The settings that decide a verdict. Others may hold paths and identifiers."""
    required = study.requirements.model_dump(exclude_defaults=True)
    rows = [
        ["Audits", ", ".join(study.planned_audits)],
        ["Shifts", "; ".join(map(title_of, study.shifts)) or "none"],
        *([f"Required: {key}", _plain(value)] for key, value in required.items()),
        *([f"Limit: {key}", _plain(value)] for key, value in study.limits),
    ]
    return Table("The settings that the verdicts rest on.", ["Setting", "Value"], rows)


def _plain(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key} {_plain(own)}" for key, own in value.items())
    return ", ".join(value) if isinstance(value, list) else str(value)
