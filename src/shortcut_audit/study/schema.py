"""A whole study, and the rules that span its sections."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shortcut_audit.core.errors import listing, suggestion
from shortcut_audit.study.base import Device, Name, OneOrMany, Settings, require_distinct
from shortcut_audit.study.counterfactuals import Counterfactuals
from shortcut_audit.study.dataset import Dataset
from shortcut_audit.study.explanations import Explanations
from shortcut_audit.study.generators import Flow, Generator, Local
from shortcut_audit.study.graph import (
    COMPOSITION,
    LABEL,
    DeclaredGraph,
    Intervention,
    JudgedNode,
    descendants,
    reaches_image,
)
from shortcut_audit.study.models import Judge, Model, Network
from shortcut_audit.study.oodselect import OODSelect
from shortcut_audit.study.shifts import Shift, Shifts
from shortcut_audit.study.shortcut import Shortcut
from shortcut_audit.study.stress import Stress

Audit = Literal["shortcut", "counterfactuals", "stress", "explanations", "oodselect"]


class Study(Settings):
    name: Name
    seed: int = Field(0, ge=0)
    device: Device = "auto"
    dataset: Dataset
    shifts: Shifts = []
    models: Annotated[list[Model], OneOrMany] = Field([Model(name="small")], min_length=1)
    audits: Annotated[list[Audit], OneOrMany] | None = None
    shortcut: Shortcut = Shortcut()
    graph: DeclaredGraph = {}
    generators: Annotated[list[Generator], OneOrMany] = Field([Local(name="local")], min_length=1)
    judge: Judge = Judge()
    predictor: Judge = Judge()
    counterfactuals: Counterfactuals = Counterfactuals()
    stress: Stress = Stress()
    explanations: Explanations | None = None
    oodselect: OODSelect = OODSelect()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require_distinct("model names", (model.name for model in self.models))
        require_distinct("generator names", (generator.name for generator in self.generators))
        require_distinct("shifts", (COMPOSITION, *(own.key for own in self.interventions)))
        names = [model.name for model in self.models]
        for pair in self.shortcut.compare or []:
            if len(set(pair) & set(names)) < 2:
                raise ValueError(
                    f"shortcut.compare has {listing(pair)}, and needs two of {listing(names)}."
                )
        if self.explanations or "explanations" in (self.audits or []):
            self.explaining.require_known(names, self.shortcut)
        for audit in {*(self.audits or []), *self.planned_audits}:
            self.require_possible(audit)
        return self

    @model_validator(mode="after")
    def _fits_the_graph(self) -> Self:
        nodes = self.nodes
        guides = [g.guidance for g in self.generators if isinstance(g, Flow)]
        guided = [name for weights in guides if isinstance(weights, dict) for name in weights]
        for name in [*(own.node for own in self.interventions), *guided]:
            if name not in nodes:
                raise ValueError(
                    f"the graph has no node {name!r}.{suggestion(name, nodes)} "
                    f"It has {listing(nodes)}."
                )
            if not reaches_image(nodes, name):
                raise ValueError(f"no path leads from {name!r} to the image: set its `image`.")
        if hidden := [name for name in guided if not nodes[name].image]:
            raise ValueError(f"`guidance` is for parents of the image, which {hidden[0]!r} is not.")
        for own in self.interventions:
            if own.shift and nodes[own.node].kind == "continuous":
                raise ValueError(
                    f"the shift {own.key} needs categories, but {own.node} is continuous."
                )
        if self.predictor.size_in(self.dataset.image_size) != self.dataset.image_size:
            raise ValueError("the `predictor` takes generated images: remove its `input.size`.")
        drawable = all(name in ("sex", "scanner") and not n.attribute for name, n in nodes.items())
        if any(generator.kind == "phantom" for generator in self.generators) and not (
            self.dataset.format == "phantom" and drawable
        ):
            raise ValueError(
                "a generator of kind 'phantom' needs the dataset format 'phantom', and no other "
                "nodes than sex and scanner."
            )
        return self

    @model_validator(mode="after")
    def _fits_the_medium(self) -> Self:
        zoo, is_text = self.oodselect.zoo, self.dataset.is_text
        if is_text and (zoo.networks or not zoo.encoders):
            raise ValueError(
                "a zoo for texts has `encoders` and no `networks`, as in "
                "`oodselect: {zoo: {encoders: [distilbert/distilbert-base-uncased]}}`."
            )
        if zoo.encoders and not is_text:
            raise ValueError("the zoo's `encoders` read texts. For images, name its `networks`.")
        if is_text and self.oodselect.describe.ranker:
            raise ValueError("the models of oodselect.describe need images, and this is text.")
        return self

    def require_possible(self, audit: str) -> None:
        if self.dataset.is_text and audit != "oodselect":
            raise ValueError(
                f"the audit {audit!r} needs images, and the dataset is text. Only 'oodselect' "
                "works on text."
            )
        if audit not in self._possible_audits:
            other = " Or declare a `graph`." if audit == "counterfactuals" else ""
            raise ValueError(
                f"the audit {audit!r} needs a shift. Add one, such as "
                f"`shifts: [{{attribute: site, source: [A], target: [B]}}]`.{other}"
            )
        nodes = self.nodes
        moved = {d for shift in self.shifts for d in descendants(nodes, self._node_of(shift))}
        if audit == "stress" and any((nodes[name].attribute or name) == LABEL for name in moved):
            raise ValueError(
                "a stress test needs counterfactuals that keep their label, but in the graph a "
                "shift causes it. Remove that parent, or leave `stress` out of `audits`."
            )
        if audit == "stress" and self.counterfactuals.split != "test":
            raise ValueError(
                "a stress test needs counterfactuals of the test split. While you tune on "
                "another, set `audits: [counterfactuals]`."
            )

    @property
    def _possible_audits(self) -> list[Audit]:
        needs: dict[Audit, object] = {
            "shortcut": True,
            "counterfactuals": self.interventions,
            "stress": self.shifts,
            "explanations": True,
            "oodselect": self.shifts,
        }
        if self.dataset.is_text:
            needs = {"oodselect": self.shifts}
        return [audit for audit, need in needs.items() if need]

    @property
    def planned_audits(self) -> list[Audit]:
        """In report order. A stress test is never shown without the check of its images."""
        asked = set(self._possible_audits if self.audits is None else self.audits)
        if self.audits is None and not self.explanations:
            asked.discard("explanations")  # It trains four more networks.
        if "stress" in asked:
            asked.add("counterfactuals")
        return [audit for audit in self._possible_audits if audit in asked]

    @property
    def explaining(self) -> Explanations:
        return self.explanations or Explanations()

    @property
    def nodes(self) -> dict[str, JudgedNode]:
        """The graph, with a root for each shifted attribute that it lacks."""
        shifted = sorted({self._node_of(shift) for shift in self.shifts} - set(self.graph))
        return self.graph | dict.fromkeys(shifted, JudgedNode())

    @property
    def interventions(self) -> list[Intervention]:
        """The shifts. By default, a study without any intervenes on each node instead."""
        named = self.counterfactuals.interventions
        if named is None:
            named = [n for n in self.graph if reaches_image(self.graph, n) and not self.shifts]
        shifts = [Intervention(node=self._node_of(shift), shift=shift) for shift in self.shifts]
        return [*shifts, *(Intervention(node=name) for name in named)]

    def _node_of(self, shift: Shift) -> str:
        named = (name for name, node in self.graph.items() if node.attribute == shift.attribute)
        name = next(named, shift.attribute)
        if name in self.graph and (self.graph[name].attribute or name) != shift.attribute:
            raise ValueError(f"the node {name!r} is not the attribute {name!r}: rename the node.")
        return name

    @property
    def networks(self) -> list[Network]:
        return [
            *self.models,
            self.judge,
            self.predictor,
            self.stress.label_judge,
            *self.counterfactuals.features,
            self.explaining.guide,
            *self.explaining.trained_oracles,
            *self.oodselect.zoo.networks,
        ]

    @property
    def hub_models(self) -> list[str]:
        encoders = [encoder.model for encoder in self.oodselect.zoo.encoders]
        diffusion = filter(None, [self.explaining.diffusion.pretrained])
        return [*encoders, *self.oodselect.describe.models, *diffusion]

    @property
    def extras(self) -> list[str]:
        """Those that its planned audits need for Hugging Face models."""
        needs = {
            "text": "oodselect" in self.planned_audits and self.oodselect.zoo.encoders,
            "describe": "oodselect" in self.planned_audits and self.oodselect.describe.models,
            "diffusers": "explanations" in self.planned_audits
            and self.explaining.diffusion.pretrained,
        }
        return [extra for extra, needed in needs.items() if needed]

    @property
    def compared(self) -> list[tuple[str, str]]:
        """By default, each further model is held against the first."""
        first, *others = (model.name for model in self.models)
        given = self.shortcut.compare
        return [(other, first) for other in others] if given is None else given
