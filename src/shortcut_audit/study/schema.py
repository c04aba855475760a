"""A whole study, and the rules that span its sections."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shortcut_audit.core.errors import listing
from shortcut_audit.study.base import Device, Name, OneOrMany, Settings, require_distinct
from shortcut_audit.study.dataset import Dataset
from shortcut_audit.study.generators import Generator
from shortcut_audit.study.models import Judge, Model, Network
from shortcut_audit.study.oodselect import OODSelect
from shortcut_audit.study.shifts import Shift
from shortcut_audit.study.shortcut import Shortcut

Audit = Literal["shortcut", "counterfactuals", "stress", "oodselect"]


class Study(Settings):
    name: Name
    seed: int = Field(0, ge=0)
    device: Device = "auto"
    dataset: Dataset
    shifts: Annotated[list[Shift], OneOrMany] = []
    models: Annotated[list[Model], OneOrMany] = Field([Model(name="small")], min_length=1)
    audits: Annotated[list[Audit], OneOrMany] | None = None
    shortcut: Shortcut = Shortcut()
    generators: Annotated[list[Generator], OneOrMany] = Field([Generator()], min_length=1)
    judge: Judge = Judge()
    oodselect: OODSelect = OODSelect()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require_distinct("model names", (model.name for model in self.models))
        require_distinct("generator names", (generator.name for generator in self.generators))
        require_distinct("shifts", (shift.key for shift in self.shifts))
        names = [model.name for model in self.models]
        for pair in self.shortcut.compare or []:
            if len(set(pair) & set(names)) < 2:
                raise ValueError(
                    f"shortcut.compare has {listing(pair)}, and needs two of {listing(names)}."
                )
        for audit in self.audits or []:
            self.require_shifts_for(audit)
        if self.dataset.format != "phantom" and any(g.kind == "phantom" for g in self.generators):
            raise ValueError("a generator of kind 'phantom' needs the dataset format 'phantom'.")
        return self

    def require_shifts_for(self, audit: str) -> None:
        if audit != "shortcut" and not self.shifts:
            raise ValueError(
                f"the audit {audit!r} needs a shift. Add one, such as "
                "`shifts: [{attribute: site, source: [A], target: [B]}]`."
            )

    @property
    def planned_audits(self) -> list[Audit]:
        """In report order. A stress test is never shown without the check of its images."""
        possible: list[Audit] = ["shortcut"]
        if self.shifts:
            possible += ["counterfactuals", "stress", "oodselect"]
        asked = set(possible if self.audits is None else self.audits)
        if "stress" in asked:
            asked.add("counterfactuals")
        return [audit for audit in possible if audit in asked]

    @property
    def networks(self) -> list[Network]:
        return [*self.models, self.judge, *self.oodselect.zoo.networks]

    @property
    def compared(self) -> list[tuple[str, str]]:
        """By default, each further model is held against the first."""
        first, *others = (model.name for model in self.models)
        given = self.shortcut.compare
        return [(other, first) for other in others] if given is None else given

    def parents_of(self, generator: Generator) -> list[str]:
        return sorted({*generator.parents, *(shift.attribute for shift in self.shifts)})
