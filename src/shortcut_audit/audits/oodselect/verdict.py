"""What a selection's tables allow one to claim."""

import pandas as pd

from shortcut_audit.audits.oodselect.evidence import ALL, INVERSE, SELECTED
from shortcut_audit.audits.oodselect.solver import loss_of

SKEWED_ODDS, CONSTANT_PREDICTION_SHARE, LEAST_RANGE, SIGNIFICANT = 3, 0.98, 0.01, 0.05


def refusal(summary: pd.DataFrame) -> str | None:
    """Returns why no subset was sought, or None if the search ran."""
    return None if summary["n"].any() else f"No subset was sought, as {summary['reason'].iloc[0]}."


def chosen_size(summary: pd.DataFrame) -> int:
    """Returns the best size on the tuning models, so that the test models choose nothing."""
    rows = summary.query("method == @SELECTED and models == 'tune' and metric == 'pearson'")
    losses = loss_of(rows["value"].to_numpy(), rows["loss"].iloc[0])
    return int(rows["size"].iloc[losses.argmin()])


def is_inverse(summary: pd.DataFrame, size: int) -> bool:
    rows = summary[(summary["method"] == SELECTED) & (summary["models"] == "test")]
    rows = rows[rows["size"] == size].set_index("metric")
    shown = rows["value"]["pearson"] <= INVERSE and rows["high"]["pearson"] < 0
    if "p_value" not in rows.index:
        return shown
    # With few permutations, beating them all is the most that can be asked.
    return shown and rows["value"]["p_value"] <= max(SIGNIFICANT, 1 / (1 + rows["n"]["p_value"]))


def reliability_warning(accuracies: pd.DataFrame) -> str | None:
    models = accuracies[accuracies["method"] == ALL]
    constant = (models.get("top_answer_share", pd.Series([0])) >= CONSTANT_PREDICTION_SHARE).mean()
    if constant >= 0.5:
        return (
            f"{constant:.0%} of the models predict one class for nearly every target sample, so r "
            "shows which class that is and little else."
        )
    low, high = models["id_accuracy"].quantile([0.25, 0.75])
    if high - low >= LEAST_RANGE:
        return None
    return (
        f"Half of the models have a source accuracy between {low:.1%} and {high:.1%}, so few "
        "are really better than others, and r says little."
    )


def skew(class_shares: pd.DataFrame, size: int) -> str | None:
    if class_shares.empty:
        return None
    shares = class_shares.pivot(index="class_name", columns="size", values="share")
    selected, overall = shares[size], shares[shares.columns.max()]
    # Odds let a common class stand out too. Only a class that fills half of the subset counts.
    odds = (selected / (1 - selected) / (overall / (1 - overall))).where(selected >= 0.5).fillna(0)
    name = odds.idxmax()
    if odds[name] < SKEWED_ODDS:
        return None
    return (
        f"The subset is {selected[name]:.0%} “{name}”, against {overall[name]:.0%} overall, so the "
        "subset may reflect which class the models favour rather than a shortcut. A search that "
        "keeps the class shares can tell the two apart."
    )
