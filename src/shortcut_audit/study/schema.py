"""A whole study: the shared settings, a section for each audit, and the audits that are planned."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, create_model, model_validator

from shortcut_audit.audits.audit import Audit
from shortcut_audit.audits.base_study import BaseStudy
from shortcut_audit.audits.registry import AUDITS, module_of
from shortcut_audit.core.settings import OneOrMany
from shortcut_audit.models.config import Network
from shortcut_audit.study.consistency import require_consistent

AUDIT_CLASSES: dict[str, type[Audit[Any]]] = {
    name: module_of(name, "audit").AUDIT for name in AUDITS
}


def _section(audit_class: type[Audit[Any]]) -> tuple[Any, Any]:
    if audit_class.is_opt_in:
        field = Field(None, description=audit_class.__doc__, exclude_if=lambda value: value is None)
        return audit_class.config | None, field
    return audit_class.config, Field(audit_class.config(), description=audit_class.__doc__)


if TYPE_CHECKING:  # An audit's code sees its own section with its type, as `Audit.settings`.
    Sections = BaseStudy
else:
    Sections = create_model(
        "Sections",
        __base__=BaseStudy,
        audits=(Annotated[list[Literal[AUDITS]], OneOrMany] | None, None),
        **{name: _section(audit_class) for name, audit_class in AUDIT_CLASSES.items()},
    )


class Study(Sections):
    @model_validator(mode="before")
    @classmethod
    def _opted_in(cls, config: Any) -> Any:
        """An audit's key asks for that audit, even if the key has no value."""
        if not isinstance(config, dict):
            return config
        return config | {name: {} for name in AUDITS if config.get(name, False) is None}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require_consistent(self)
        for audit in self.all_audits:
            audit.validate()
            if audit.name in (self.audits or []) and audit.missing_requirement:
                raise ValueError(f"the audit {audit.name!r} {audit.missing_requirement}")
        for audit in self.planned:
            audit.require_possible()
        return self

    def audit(self, name: str) -> Audit[Any]:
        return AUDIT_CLASSES[name](name, self, getattr(self, name) or AUDIT_CLASSES[name].config())

    @property
    def all_audits(self) -> list[Audit[Any]]:
        return list(map(self.audit, AUDITS))

    @property
    def planned(self) -> list[Audit[Any]]:
        possible = [audit for audit in self.all_audits if not audit.skip_reason]
        brought = {name for audit in possible if audit.is_asked_for for name in audit.brings}
        return [audit for audit in possible if audit.is_asked_for or audit.name in brought]

    @property
    def planned_audits(self) -> list[str]:
        return [audit.name for audit in self.planned]

    @property
    def needs_images(self) -> bool:
        """Whether images are needed. Tables of predictions are reviewed without images."""
        return bool(self.runnable) or any(audit.needs_images for audit in self.planned)

    @property
    def networks(self) -> list[Network]:
        return [
            *self.trained,
            *filter(None, (model.published for model in self.external)),
            self.judge,
            self.predictor,
            self.stress.label_judge,
            *self.counterfactuals.features,
            *(network for audit in self.all_audits for network in audit.networks),
        ]

    @property
    def hub_models(self) -> list[str]:
        audit_models = (name for audit in self.all_audits for name in audit.hub_models)
        return [*audit_models, *filter(None, (model.hub for model in self.external))]

    @property
    def extras(self) -> list[str]:
        """The package extras that the study needs, beyond those a network asks for when built."""
        extras = [extra for audit in self.planned for extra in audit.extras]
        extras += [self.training_log] * (self.training_log in ("tensorboard", "wandb"))
        return extras + ["transformers"] * any(model.hub for model in self.external)

    @property
    def functions(self) -> list[str]:
        """The user's own edits, architectures and readers."""
        readers = [origin.reader for origin in (self.dataset, *self.dataset.parts)]
        architectures = [network.arch for network in self.networks if network.is_custom]
        return sorted({*self.edits.values(), *architectures, *filter(None, readers)})
