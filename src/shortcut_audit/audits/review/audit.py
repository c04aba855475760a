"""When the review runs, and which attributes it edits."""

from shortcut_audit.audits.audit import Audit, Layout
from shortcut_audit.audits.review.config import CounterfactualSpec, Review


class ReviewAudit(Audit[Review]):
    """Reviews each model's subgroups, its reliance on attributes and its sensitivity to edits."""

    config = Review
    uses_markers = True
    is_decisive = True
    needs_images = False

    @property
    def is_asked_for(self) -> bool:
        return super().is_asked_for or bool(self.study.external)

    @property
    def is_default(self) -> bool:
        return True

    @property
    def skip_reason(self) -> str | None:
        return self.missing_requirement

    def validate(self) -> None:
        if self.study.dataset.tasks and self.settings.redraw:
            raise ValueError(
                "counterfactuals are generated for one label. With dataset.tasks, remove `redraw`."
            )

    @property
    def counterfactual_specs(self) -> dict[str, CounterfactualSpec]:
        """The attributes that the review changes in the image: by default, the shifted ones."""
        study, settings = self.study, self.settings
        shifted = [shift.attribute for shift in study.shifts if study.generators]
        shifted = [name for name in shifted if name in (settings.attributes or [name])]
        names = shifted if settings.redraw is None else settings.redraw
        return {
            name: CounterfactualSpec(
                attribute=name,
                categorical=name in settings.categorical,
                shifts=[shift for shift in study.shifts if shift.attribute == name],
                every_pair=settings.redraw is not None,
            )
            for name in (names if study.runnable and not study.dataset.tasks else [])
        }

    @property
    def targets(self) -> list[tuple[str, list[str]]]:
        """Where the models are to be used: each attribute with its values."""
        shifted = ((shift.attribute, shift.target) for shift in self.study.shifts)
        return [*self.study.requirements.target.items(), *shifted]

    @property
    def layout(self) -> Layout:
        return {
            **{name: f"review/{name}.parquet" for name in ("summary", "checks")},
            **{
                name: {m: f"review/{m}/{name}.parquet" for m in self.study.audited}
                for name in ("findings", "unexamined", "curves")
            },
            "predictions": {m: f"predictions/review/{m}/real" for m in self.study.audited},
            "known": {m.name: f"review/{m.name}/known.parquet" for m in self.study.external},
            "examples": {
                m: f"review/{m}/examples"
                for m, own in self.study.audited.items()
                if own in self.study.runnable
            },
            "folds": {a: f"review/redrawn/{a}/fold-0" for a in self.counterfactual_specs},
        }


AUDIT = ReviewAudit
