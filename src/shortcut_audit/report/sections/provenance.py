"""What the numbers rest on, and whose methods they are."""

from typing import Any

from shortcut_audit.report.blocks import Section, Table, Text
from shortcut_audit.report.context import Context

PACKAGES = ("shortcut-audit", "snakemake", "torch", "timm", "numpy", "pandas", "optuna")
CREDITS = {
    "shortcut": "Marker injection and RWR-Gap follow the repository moodo37/RWR-Gap.",
    "counterfactuals": "Counterfactuals follow the deep structural causal models of Pawlowski, "
    "Castro and Glocker (NeurIPS 2020), and their measures Melistas et al. (NeurIPS 2024).",
    "stress": "The stress test follows Stammel, De Sousa Ribeiro, Mehta, Roschewitz and Glocker "
    "(arXiv:2605.10894).",
    "explanations": "Explanations follow Augustin, Boreiko, Croce and Hein (NeurIPS 2022), and "
    "their evaluation Vaeth et al. (arXiv:2308.06100).",
    "oodselect": "OODSelect is by Salaudeen, Zhang, Alhamoud, Beery and Ghassemi (NeurIPS 2025).",
}


def provenance_section(context: Context, record: dict[str, Any]) -> Section:
    study, packages = context.study, record["packages"]
    finding = (
        f"This report comes from the study {study.name} with seed {study.seed}; run.json beside "
        "it holds every setting."
    )
    intervals = Text(
        "Intervals are percentiles of a bootstrap over groups, or over training runs in OODSelect; "
        "those of the review come from its standard errors. They show the chance in the test data, "
        "not the chance in training a model, and percentiles have no width where every image gives "
        "the same answer."
    )
    rows = [
        ["Images (SHA-256)", record["images_sha256"]],
        ["Code (SHA-256)", record["code_sha256"]],
        ["Python", record["python"]],
        *([name, packages[name]] for name in PACKAGES if name in packages),
    ]
    credits = Text(" ".join(CREDITS[a] for a in study.planned_audits if a in CREDITS))
    table = Table("Inputs and software.", ["Item", "Version"], rows)
    return Section("provenance", "Methods and provenance", [finding], [intervals, credits, table])
