"""Settings of a zoo: a population of models, trained on a shift's source."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shortcut_audit.core.settings import OneOrMany, Settings
from shortcut_audit.models.config import Network
from shortcut_audit.models.hub.names import HubModel, file_key


def _leading_word(name: str) -> str:
    return re.split(r"[^A-Za-z]", name.rstrip("/").rpartition("/")[2])[0].lower() or name


class ZooNetwork(Network):
    mode: Literal["transfer", "finetune"] | None = None
    """By default `transfer`, if it is pretrained."""
    family: str | None = None
    """By default, the first word of its name."""

    @property
    def frozen(self) -> bool:
        return self.mode == "transfer" if self.mode else bool(self.pretrained)

    @property
    def key(self) -> str:
        identity = self.part(Network).model_dump_json(exclude_defaults=True)
        return file_key(self.arch, identity + "frozen" * self.frozen)

    @property
    def kin(self) -> str:
        own = f"{self.arch}-{self.width}" if self.is_own else _leading_word(self.arch)
        return self.family or own


class TextEncoder(Settings):
    model: HubModel
    """A Hugging Face name or a folder."""
    max_tokens: int = Field(128, ge=8)
    """Longer texts are cut."""
    family: str | None = None
    """By default, the first word of its name."""

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, given: object) -> object:
        return {"model": given} if isinstance(given, str) else given

    @property
    def frozen(self) -> bool:
        return True

    @property
    def key(self) -> str:
        return file_key(self.model, f"{self.model} {self.max_tokens}")

    @property
    def kin(self) -> str:
        return self.family or _leading_word(self.model)


Member = ZooNetwork | TextEncoder


class Schedule(Settings):
    checkpoints: int = Field(4, ge=1)
    """Models kept from each run."""
    steps_per_checkpoint: int = Field(100, ge=1)
    """The steps between them."""


class Zoo(Schedule):
    networks: Annotated[list[ZooNetwork], OneOrMany] = []
    """By default, a `small_cnn` of width 4 and one of 8."""
    encoders: Annotated[list[TextEncoder], OneOrMany] = []
    """For texts. Each is a name, or has keys."""
    runs: int = Field(25, ge=5)
    """For each network. A search needs 25 in all."""
    runs_per_job: int = Field(25, ge=1)
    """The size of a shard. The last is trained in full, so that a zoo can grow."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        keys = [member.key for member in self.members]
        if len(set(keys)) < len(keys):
            raise ValueError("a network is listed twice. For more of its models, raise `runs`.")
        return self

    @property
    def members(self) -> list[Member]:
        return [*self.encoders, *self.networks] or [ZooNetwork(width=4), ZooNetwork(width=8)]

    @property
    def schedule(self) -> Schedule:
        return self.part(Schedule)

    @property
    def shards(self) -> list[list[int]]:
        """The run numbers of each job. The last is full too, so that growing repeats no run."""
        size = self.runs_per_job
        return [list(range(first, first + size)) for first in range(0, self.runs, size)]
