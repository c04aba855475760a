"""Decides whether a model can be repaired, on which images, and what that needs of the audit."""

from pathlib import Path

from shortcut_audit.audits.audit import Audit, Layout
from shortcut_audit.audits.repair.config import TABLES, Plan, Repair
from shortcut_audit.audits.repaired import BACKGROUND, PERTURBATION, repaired_name
from shortcut_audit.core.errors import listing, suggestion
from shortcut_audit.data.discovered import ACQUISITION, is_candidate
from shortcut_audit.edits.config import perturbation_in
from shortcut_audit.models.config import Model
from shortcut_audit.models.external.config import FORM_NAMES, ExternalModel, Form


class RepairAudit(Audit[Repair]):
    """Frees a model from a shortcut, and audits the result as `<model>-repaired`."""

    config = Repair
    needs_images = False
    needs_training_split = False
    credit = (
        "The repairs follow Kirichenko, Izmailov and Wilson (ICLR 2023), Belrose et al. (NeurIPS "
        "2023), and Sagawa, Koh, Hashimoto and Liang (ICLR 2020)."
    )

    @property
    def is_asked_for(self) -> bool:
        return bool(self.study.repair)

    @property
    def brings(self) -> tuple[str, ...]:
        # The arguments of a call from Python say which audits run.
        if not self.uses_discovery or self._form == "memory":
            return ("review",)
        return ("review", "discovery", *([] if self.settings.named else [ACQUISITION]))

    @property
    def missing_requirement(self) -> str | None:
        lacking = "needs the key `repair`, as in `repair: {model: ours, remove: [site]}`."
        return super().missing_requirement or (None if self.study.repair else lacking)

    def validate(self) -> None:
        if not self.study.repair:
            return
        settings, names = self.settings, [model.name for model in self.study.models]
        if self.model_name not in names or (not settings.model and len(names) > 1):
            hint = suggestion(settings.model, names) if settings.model else ""
            raise ValueError(f"give one of the models {listing(names)} as repair.model.{hint}")
        if (name := repaired_name(self.model_name)).casefold() in map(str.casefold, names):
            raise ValueError(
                f"the repaired model is called {name!r}: rename the one that you list."
            )
        if unknown := [name for name in settings.markers if name not in self._edit_names]:
            known = listing(self._edit_names)
            raise ValueError(f"repair.markers has {unknown[0]!r}. The study has {known}.")
        self.require_possible()
        if BACKGROUND in self._unrecorded:
            self.study.audit(BACKGROUND).require_possible()
        if settings.fine_tunes and self.study.dataset.tasks:
            raise ValueError(
                "fine-tuning is for one label. Leave it out of the repair's `methods`."
            )
        edits = (own for own in self._unrecorded if not (own == ACQUISITION or is_candidate(own)))
        if self._form != "table" and self.model not in self.study.editable and any(edits):
            raise ValueError(
                "embeddings cannot be edited. Name attributes or candidates to remove."
            )
        form = self._form
        if (form == "table" and self.needs_weights) or (form == "onnx" and settings.fine_tunes):
            raise ValueError(
                f"that repair needs a network in torch, and {self.model_name} is "
                f"{FORM_NAMES[form]}. Name only attributes, and leave `methods` out."
            )

    @property
    def model_name(self) -> str:
        return self.settings.model or self.study.models[0].name

    @property
    def model(self) -> Model | ExternalModel:
        """The result of a call from Python lists only the new model, which then stands in."""
        models = self.study.models
        return next((model for model in models if model.name == self.model_name), models[0])

    @property
    def result_name(self) -> str:
        """The model that the repair's findings are listed under: the new one, if there is one."""
        name = repaired_name(self.model_name)
        return name if name in self.study.audited else self.model_name

    @property
    def plan(self) -> Plan:
        study, named = self.study, self.settings.named
        return study.part(
            Plan,
            model=self.model_name,
            settings=self.settings,
            divides_the_test_split=self._divides_the_test_split,
            is_trained=isinstance(self.model, Model),
            markers=[own for own in study.shortcut.markers if own.name in named or not named],
            edits={name: own for name, own in study.edits.items() if name in named or not named},
            disease=study.discovery.disease,
            attributes=study.review.attributes,
            targets=study.targets,
        )

    @property
    def needs_weights(self) -> bool:
        """Whether a threshold for each level could not do what is asked for."""
        return bool(self._unrecorded) or self.settings.fine_tunes

    @property
    def uses_findings(self) -> bool:
        return not self.settings.named or PERTURBATION in self._unrecorded

    @property
    def uses_discovery(self) -> bool:
        named = self.settings.named
        return self._form != "table" and (not named or any(map(is_candidate, named)))

    @property
    def layout(self) -> Layout:
        files = ["recipe.json", *(f"{table}.parquet" for table in TABLES)]
        return {Path(file).stem: f"repair/{self.model_name}/{file}" for file in files}

    @property
    def _divides_the_test_split(self) -> bool:
        """Only test images have a table's scores, looks, candidates and counterfactuals."""
        is_inferred = self.uses_discovery or ACQUISITION in self._unrecorded
        is_redrawn = any(name not in self._unrecorded for name in self.settings.augmented)
        is_table = self._form == "table"
        return self.study.dataset.split.all_test or is_table or is_inferred or is_redrawn

    @property
    def _form(self) -> Form | None:
        return self.model.form if isinstance(self.model, ExternalModel) else None

    @property
    def _edit_names(self) -> list[str]:
        return [*(marker.name for marker in self.study.shortcut.markers), *self.study.edits]

    @property
    def _unrecorded(self) -> list[str]:
        """The named causes that are no attribute of the study."""
        settings, words = self.settings, (ACQUISITION, BACKGROUND, PERTURBATION, *self._edit_names)
        attributes = {*self.study.dataset.attributes, *settings.attributes} - set(settings.markers)
        return [
            name
            for name in settings.named
            if is_candidate(name)
            or (name not in attributes and (name in words or perturbation_in(name)))
        ]


AUDIT = RepairAudit
