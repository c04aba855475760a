"""The address under which the case browser shows a finding's cases."""

from urllib.parse import urlencode

import pandas as pd

BROWSER = "cases.html"
# The filter for the images whose decision changes under an edit.
FLIPS = "decision changes under"
ERRORS = {"sensitivity": "missed", "specificity": "false alarm"}


def cases_link(finding: pd.Series) -> str:
    known = finding.dropna()
    query = {key: known[key] for key in ("model", "task", "threshold") if key in known}
    if known["role"] != "model":
        return f"{BROWSER}#{urlencode(query)}"
    filters = {
        known.get(f"{prefix}attribute"): known.get(f"{prefix}level") for prefix in ("", "other_")
    }
    if known["check"] == "hidden_shortcut":
        filters = {known.get("subject"): "member"}
    elif known["check"] == "reliance":
        filters = {FLIPS: counterfactuals_of(known["subject"])}
    elif known["check"] in ("marker", "perturbation", "custom_edit"):
        filters = {FLIPS: known.get("test")}
    query |= {f"by:{name}": level for name, level in filters.items() if name and level}
    metric = known.get("metric", "").removesuffix("_gap")
    if metric in ERRORS and "class_name" in known:
        query[ERRORS[metric]] = known["class_name"]
    return f"{BROWSER}#{urlencode(query)}"


def counterfactuals_of(attribute: str) -> str:
    return f"counterfactuals of {attribute}"
