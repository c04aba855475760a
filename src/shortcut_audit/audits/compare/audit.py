"""Decides when models are compared."""

from shortcut_audit.audits.audit import Audit, Layout
from shortcut_audit.audits.compare.config import Compare
from shortcut_audit.audits.gate.config import Gate
from shortcut_audit.core.errors import listing, suggestion


class CompareAudit(Audit[Compare]):
    """Pairs of models to compare on the same images: `[[new, old]]`."""

    config = Compare
    brings = ("review",)
    needs_images = False
    needs_training_split = False

    @property
    def is_asked_for(self) -> bool:
        """A release gate is never left out just because `audits` does not list it."""
        return bool(self.settings.pairs)

    @property
    def missing_requirement(self) -> str | None:
        lacking = "needs a pair of models. Add one, as in `compare: [[new, old]]`."
        return super().missing_requirement or (None if self.settings.pairs else lacking)

    @property
    def models(self) -> list[str]:
        return [*dict.fromkeys(name for pair in self.settings.pairs for name in pair)]

    @property
    def gate(self) -> Gate:
        study = self.study
        thresholds = {name: getattr(study.audited[name], "threshold", None) for name in self.models}
        return study.part(
            Gate,
            **dict(self.settings),
            thresholds=thresholds,
            attributes=study.review.attributes,
            targets=study.targets,
            labelled_by_score=study.review.labelled_by_score,
        )

    def validate(self) -> None:
        known = list(self.study.audited)
        if unknown := [name for name in self.models if name not in known]:
            raise ValueError(
                f"`compare` names the model {unknown[0]!r}.{suggestion(unknown[0], known)} The "
                f"study has {listing(known)}."
            )
        if set(self.models) & set(self.study.repaired):
            raise ValueError(
                "a repaired model is tested on images of its own, and its section of the report "
                "compares it with the old one. To use `compare`, list its weights as a model of a "
                "study with other test images."
            )
        if self.models:
            self.require_possible()

    @property
    def layout(self) -> Layout:
        return {table: f"comparison/{table}.parquet" for table in ("summary", "cases")}


AUDIT = CompareAudit
