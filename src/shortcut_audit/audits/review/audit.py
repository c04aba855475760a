"""When the review runs, and which attributes it edits."""

from shortcut_audit.audits.audit import JUDGED, NEEDS_FLAT_IMAGES, Layout, ModelAudit
from shortcut_audit.audits.review.config import (
    CounterfactualSpec,
    Editing,
    Review,
    ReviewSettings,
    Scoring,
)
from shortcut_audit.core.predictions import marked_name
from shortcut_audit.models.config import Model


class ReviewAudit(ModelAudit[Review]):
    """Reviews each model's subgroups, its reliance on attributes and its sensitivity to edits."""

    config = Review
    uses_markers = True
    is_decisive = True
    needs_images = False
    outputs = (*JUDGED, "curves.parquet", "subgroups.parquet")
    joined = ("summary",)

    @property
    def is_asked_for(self) -> bool:
        return super().is_asked_for or bool(self.study.external)

    @property
    def is_default(self) -> bool:
        return True

    def validate(self) -> None:
        if self.study.dataset.tasks and self.settings.redraw:
            raise ValueError(
                "counterfactuals are generated for one label. With dataset.tasks, remove `redraw`."
            )
        if self.study.has_cases and self.settings.redraw:
            raise ValueError(f"`redraw` {NEEDS_FLAT_IMAGES} Remove it.")

    @property
    def counterfactual_specs(self) -> dict[str, CounterfactualSpec]:
        """The attributes that the review changes in the image: by default, the shifted ones."""
        study, settings = self.study, self.settings
        if not study.runnable or study.dataset.tasks or study.has_cases:
            return {}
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
            for name in names
        }

    def run_settings(self, model: str) -> ReviewSettings:
        study, audited = self.study, self.study.audited[model]
        markers, tests = study.shortcut.markers, study.edit_tests
        heat_maps, undeclared = self.settings.heat_maps, study.stress.perturbations.undeclared
        if study.dataset.volumes:
            undeclared = [kind for kind in undeclared if kind != "jpeg"]
        if audited not in study.editable:
            markers, tests, heat_maps = [], {}, 0
        pairs = study.compare.pairs if study.compare else []
        scoring = study.part(
            Scoring,
            attributes=self.settings.attributes,
            targets=study.targets,
            tests=[*(marked_name(marker.name) for marker in markers), *tests],
            edited_images=self.settings.images,
            counterfactuals=self._judging_specs(model),
            knows_training_data=isinstance(audited, Model) or audited.knows_training_data,
            labelled_by_score=self.settings.labelled_by_score,
            is_compared=any(model in pair for pair in pairs),
        )
        editing = study.part(
            Editing,
            markers=markers,
            tests=tests,
            undeclared=undeclared,
            views=self.settings.views,
            images=self.settings.images,
        )
        has_layers = audited.has_known_layers and not study.has_cases
        return ReviewSettings(
            editing=editing, scoring=scoring, heat_maps=heat_maps, has_layers=has_layers
        )

    def _judging_specs(self, model: str) -> list[CounterfactualSpec]:
        """A repaired model is never judged by a generator that it may have learned from."""
        repair = self.study.repair if model in self.study.repaired else None
        learned = repair.augmented if repair else []
        return [spec for name, spec in self.counterfactual_specs.items() if name not in learned]

    def layout_of(self, model: str) -> dict[str, Layout]:
        audited = self.study.audited[model]
        layout: dict[str, Layout] = {
            **super().layout_of(model),
            "predictions": f"predictions/review/{model}/real",
            "checks": "review/checks.parquet",
            "folds": {name: f"review/redrawn/{name}/fold-0" for name in self.counterfactual_specs},
        }
        if audited in self.study.runnable:
            layout["examples"] = f"review/{model}/examples"
        if audited in self.study.editable:
            layout["pictures"] = f"features/maps/{model}"
        if audited in self.study.external:
            layout["known"] = f"review/{audited.name}/known.parquet"
        return layout


AUDIT = ReviewAudit
