"""What the numbers rest on, whose methods they are, and which guidelines' items they answer."""

import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import distributions
from typing import Any

from shortcut_audit.core.blocks import Block, Heading, Section, Table
from shortcut_audit.data.config.shifts import title_of
from shortcut_audit.study.schema import Study

PACKAGES = ("shortcut-audit", "snakemake", "torch", "timm", "numpy", "pandas", "optuna")
# Each has a topic, its items in CLAIM and in TRIPOD+AI, and the sections that can answer it.
ITEMS = [
    ("The numbers included and excluded", "35", "20a, 21", ["data"]),
    ("Missing labels and images", "12", "11", ["data"]),
    ("The partitions, and at which level they are disjoint", "19, 20", "12a", ["data", "checks"]),
    ("The cases' characteristics, as far as they are attributes", "36", "20b", ["data", "checks"]),
    ("The model and its preprocessing, as declared", "9, 22", "7", ["models"]),
    ("The model's output and threshold", "", "15", ["models"]),
    ("Software and versions", "23", "", ["provenance"]),
    ("The measures of performance and of uncertainty", "28, 29", "12e", ["review"]),
    ("Performance with intervals, overall and by subgroup", "37, 38", "23a", ["review"]),
    ("Differences between sites, if the site is an attribute", "", "12d, 23b", ["review"]),
    ("Fairness", "", "14", ["review", "discovery", "repair"]),
    ("Failure analysis", "39", "", ["review", "discovery", "oodselect"]),
    ("Robustness", "30", "", ["stress", "shortcut", "discovery"]),
    ("Explainability", "31", "", ["explanations", "shortcut", "discovery"]),
    ("The comparison of models", "29", "12e", ["compare"]),
    ("Model updating", "", "12f, 24", ["repair"]),
]
SOURCES = (
    "The numbers are those of CLAIM 2024 (Tejani et al., Radiology: Artificial Intelligence 2024) "
    "and of TRIPOD+AI (Collins et al., BMJ 2024)."
)
FINDING = (
    "The report helps to answer these items. All others are for you to answer: among them the "
    "intended use, the source of the data, the reference standard, ethics and the training."
)


def provenance(
    images_sha256: str, code_sha256: str, models: dict[str, list[str]]
) -> dict[str, Any]:
    """Returns what a run rests on, under the keys of run.json."""
    packages = {package.name.lower(): package.version for package in distributions()}
    return {
        "images_sha256": images_sha256,
        "code_sha256": code_sha256,
        "model_sha256": models,
        "python": platform.python_version(),
        "packages": dict(sorted(packages.items())),
    }


def provenance_section(study: Study, record: Mapping[str, Any]) -> Section:
    packages = record["packages"]
    finding = f"This report comes from a call in Python with seed {study.seed}."
    if "study" in record:
        finding = (
            f"This report comes from the study “{study.name}” with seed {study.seed}; run.json "
            "beside it holds every setting."
        )
    intervals = (
        "Intervals rest on a bootstrap, which draws whole patients at random, or training runs in "
        "OODSelect. They show the sampling variation of the test data, and not the randomness of "
        "training a model. A value has none where every image gives the same result."
    )
    rows = [
        ["Data (SHA-256)", record["images_sha256"]],
        ["Code (SHA-256)", record["code_sha256"]],
        *(["Networks ran on", device] for device in record["devices"]),
        ["Python", record["python"]],
        *([name, packages[name]] for name in PACKAGES if name in packages),
    ]
    credits = " ".join(audit.credit for audit in study.planned if audit.credit)
    table = Table("Inputs and software.", ["Item", "Version"], rows)
    blocks: list[Block] = [Heading("Settings"), _settings(study), Heading("Versions"), table]
    return Section("provenance", "Settings and versions", [finding], blocks, [intervals, credits])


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


def checklist_section(sections: Sequence[Section]) -> Section:
    titles = {section.key: section.title for section in sections}
    rows = [
        [topic, claim, tripod, ", ".join(titles[key] for key in keys if key in titles)]
        for topic, claim, tripod, keys in ITEMS
        if set(keys) & set(titles)
    ]
    header = ["Topic", "CLAIM", "TRIPOD+AI", "See"]
    table = Table("The items that this report answers.", header, rows)
    return Section("checklists", "CLAIM and TRIPOD+AI", [FINDING], [table], [SOURCES])
