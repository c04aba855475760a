"""Where the report answers the items of two reporting guidelines."""

from collections.abc import Sequence

from shortcut_audit.core.blocks import Section, Table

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
