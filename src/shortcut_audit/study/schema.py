"""A whole study: the shared settings, a section for each audit, and the audits that are planned."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from shortcut_audit.audits.audit import Audit, ModelAudit
from shortcut_audit.audits.background.config import Background
from shortcut_audit.audits.compare.config import Compare
from shortcut_audit.audits.counterfactuals.config import Counterfactuals
from shortcut_audit.audits.discovery.config import Discovery
from shortcut_audit.audits.explanations.config import Explanations
from shortcut_audit.audits.monitor.config import Monitor
from shortcut_audit.audits.new_site.config import NewSite
from shortcut_audit.audits.oodselect.config import OODSelect
from shortcut_audit.audits.registry import AUDITS, audit_class
from shortcut_audit.audits.repair.config import Repair
from shortcut_audit.audits.repaired import repaired_name
from shortcut_audit.audits.review.config import Review
from shortcut_audit.audits.shortcut.config import Shortcut
from shortcut_audit.audits.stress.config import Stress
from shortcut_audit.core.errors import listing, suggestion
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.predictions import custom_name
from shortcut_audit.core.settings import Device, Name, OneOrMany, Settings, validated
from shortcut_audit.core.user_code.functions import Function
from shortcut_audit.core.workspace import TrainingLog
from shortcut_audit.data.config.corrections import Correction
from shortcut_audit.data.config.dataset import Dataset
from shortcut_audit.data.config.graph import Intervention, reaches_image
from shortcut_audit.data.config.shifts import Shift, Shifts
from shortcut_audit.edits.config import EditSpec
from shortcut_audit.generators.config import DeclaredGraph, Generator, Local, MeasuredNode
from shortcut_audit.models.config import AttributeClassifier, Model, Network
from shortcut_audit.models.external.config import AnyModel, ExternalModel, takes_cases
from shortcut_audit.study.consistency import require_consistent
from shortcut_audit.study.notes import with_notes


def _is_absent(section: Settings | None) -> bool:
    return section is None


class Study(Settings):
    # An audit that the registry names needs no field here: `audit` checks its section.
    model_config = ConfigDict(extra="allow")

    name: Name
    """Results go to `results/<name>/`."""
    seed: int = Field(0, ge=0)
    """Seeds the split, training and the bootstrap."""
    device: Device = "auto"
    """`auto` tries `cuda`, `mps`, then `cpu`. On a cluster, it asks for a GPU only if a default
    resource names one."""
    stop_early: bool = True
    """Stops edits and heat maps once their intervals allow it."""
    training_log: TrainingLog = "csv"
    """Where losses go."""
    checkpoint_seconds: float = Field(120, ge=0)
    """How often training saves its state."""
    dataset: Dataset
    """The images and their metadata."""
    shifts: Shifts = []
    """A list of changes of domain."""
    models: Annotated[list[AnyModel], OneOrMany] = Field([Model(name="small")], min_length=1)
    """A list of classifiers to audit."""
    # `stress` brings `counterfactuals` with it. `acquisition` has no section.
    audits: Annotated[list[str], OneOrMany] | None = None
    """The audits to run, named like their sections; by default, all that are possible, but
    `explanations` only if it has a section. `stress` and `oodselect` need a shift,
    `counterfactuals` a shift or a `graph`, and `background` masks."""
    limits: Limits = Limits()
    requirements: Requirements = Requirements()
    """What a model needs to pass."""
    edits: dict[Name, Function] = {}
    """Your own edits: `{vignette: edits.py:vignette}`."""
    notes: Path | None = Field(None, exclude=True)
    """The case browser's saved file, which adds to `corrections` and `discovery`."""
    corrections: list[Correction] = Field([], exclude_if=lambda own: not own)
    """A list of labels that a reader has corrected."""
    graph: DeclaredGraph = {}
    """A causal graph of attributes."""
    generators: Annotated[list[Generator], OneOrMany] = [Local(name="local")]
    """A list of counterfactual generators, or `[]`."""
    judge: AttributeClassifier = AttributeClassifier()
    # The predictor works at the study's image size.
    predictor: AttributeClassifier = AttributeClassifier()
    """The attribute classifiers that read generated images, and that guide fine-tuning."""

    review: Review = Review()
    new_site: NewSite = NewSite()
    monitor: Monitor | None = Field(None, exclude_if=_is_absent)
    background: Background = Background()
    discovery: Discovery = Discovery()
    repair: Repair | None = Field(None, exclude_if=_is_absent)
    compare: Compare | None = Field(None, exclude_if=_is_absent)
    shortcut: Shortcut = Shortcut()
    counterfactuals: Counterfactuals = Counterfactuals()
    stress: Stress = Stress()
    explanations: Explanations | None = Field(None, exclude_if=_is_absent)
    oodselect: OODSelect = OODSelect()
    """The settings of each audit."""

    @classmethod
    def known_keys(cls) -> list[str]:
        return list(dict.fromkeys([*cls.model_fields, *AUDITS]))

    @field_validator("audits")
    @classmethod
    def _registered(cls, names: list[str] | None) -> list[str] | None:
        for name in names or []:
            if name.lower() not in AUDITS:
                hint = suggestion(name, AUDITS)
                raise ValueError(f"{name!r} is no audit.{hint} Choose from {listing(AUDITS)}.")
        return names and [name.lower() for name in names]

    @model_validator(mode="before")
    @classmethod
    def _table_alone(cls, raw: Any) -> Any:
        """Without a folder of images, the predictions may be the metadata too."""
        dataset = raw.get("dataset") if isinstance(raw, dict) else None
        if not isinstance(dataset, dict) or dataset.get("root"):
            return raw
        if isinstance(dataset.get("metadata"), list):
            return raw
        models = models if isinstance(models := raw.get("models"), list) else [models]
        tables = [isinstance(model, dict) and model.get("predictions") for model in models]
        if not (tables and all(tables)) or str(dataset.get("format")).lower() == "phantom":
            return raw
        file = Path(str(dataset.get("metadata") or tables[0]))
        split = {} if (dataset.get("columns") or {}).get("split") else {"split": "test"}
        return raw | {"dataset": split | dataset | {"root": file.parent, "metadata": file.name}}

    @model_validator(mode="before")
    @classmethod
    def _opted_in(cls, config: Any) -> Any:
        """An audit's key asks for that audit, even if the key has no value."""
        if not isinstance(config, dict):
            return config
        return config | {name: {} for name in AUDITS if config.get(name, False) is None}

    _with_notes = model_validator(mode="before")(with_notes)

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

    @property
    def trained(self) -> list[Model]:
        return [model for model in self.models if isinstance(model, Model)]

    @property
    def external(self) -> list[ExternalModel]:
        return [model for model in self.models if isinstance(model, ExternalModel)]

    @property
    def runnable(self) -> list[Model | ExternalModel]:
        return [model for model in self.models if isinstance(model, Model) or model.form != "table"]

    @property
    def editable(self) -> list[Model | ExternalModel]:
        """The models that can be shown edited images."""
        return [
            model for model in self.runnable if isinstance(model, Model) or not model.embeddings
        ]

    @property
    def has_cases(self) -> bool:
        """Whether the data or any model has more to a case than one 2D image."""
        dataset = self.dataset
        is_more = any(takes_cases(model, dataset) for model in self.external)
        return is_more or dataset.volumes or bool(dataset.columns.views)

    @property
    def repaired(self) -> dict[str, Model | ExternalModel]:
        """The name of the repaired model, if there is one, with the model that it is made from."""
        if not (self.repair and self.repair.may_give_a_model):
            return {}
        name = self.repair.model or (self.models[0].name if len(self.models) == 1 else None)
        return {repaired_name(model.name): model for model in self.runnable if model.name == name}

    @property
    def audited(self) -> dict[str, Model | ExternalModel]:
        """Every name that gets a verdict, with the model that it is or is made from."""
        return {model.name: model for model in self.models} | self.repaired

    @property
    def targets(self) -> list[tuple[str, list[str]]]:
        """Where the models are to be used: each attribute with its values."""
        shifted = ((shift.attribute, shift.target) for shift in self.shifts)
        return [*self.requirements.target.items(), *shifted]

    @property
    def edit_tests(self) -> dict[str, EditSpec]:
        """The perturbations and the user's edits, under the names that tables give them."""
        custom = {custom_name(name): function for name, function in self.edits.items()}
        kinds = self.stress.perturbations
        return {**(kinds.for_volumes if self.dataset.volumes else kinds).tests, **custom}

    @property
    def nodes(self) -> dict[str, MeasuredNode]:
        """The graph, with a root for each shifted attribute that it lacks."""
        shifted = sorted({self.node_of(shift) for shift in self.shifts} - set(self.graph))
        return self.graph | dict.fromkeys(shifted, MeasuredNode())

    @property
    def interventions(self) -> list[Intervention]:
        """One for each shift. By default, a study without shifts intervenes on each node."""
        named = self.counterfactuals.interventions
        if named is None:
            named = [n for n in self.graph if reaches_image(self.graph, n) and not self.shifts]
        shifts = [Intervention(node=self.node_of(shift), shift=shift) for shift in self.shifts]
        return [*shifts, *(Intervention(node=name) for name in named)]

    def node_of(self, shift: Shift) -> str:
        named = (name for name, node in self.graph.items() if node.attribute == shift.attribute)
        name = next(named, shift.attribute)
        if name in self.graph and (self.graph[name].attribute or name) != shift.attribute:
            raise ValueError(f"the node {name!r} is not the attribute {name!r}: rename the node.")
        return name

    def audit(self, name: str) -> Audit[Any]:
        kind, section = audit_class(name), getattr(self, name, None)
        if not isinstance(section, kind.config):
            heading = f"The section `{name}` is not valid:"
            section = validated(kind.config, {} if section is None else section, heading)
        return kind(name, self, section)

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
        trains = (audit for audit in self.planned if not isinstance(audit, ModelAudit))
        return bool(self.editable) or any(audit.needs_images for audit in trains)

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
        extras += [self.training_log] if self.training_log in ("tensorboard", "wandb") else []
        return [*extras, "transformers"] if any(model.hub for model in self.external) else extras

    @property
    def functions(self) -> list[str]:
        """The user's own edits, architectures and readers."""
        readers = [origin.reader for origin in (self.dataset, *self.dataset.parts)]
        architectures = [network.arch for network in self.networks if network.is_custom]
        return sorted({*self.edits.values(), *architectures, *filter(None, readers)})
