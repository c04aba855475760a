"""Settings of the counterfactual generators."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from shortcut_audit.study.base import Name, OneOrMany, Settings


class Generator(Settings):
    name: Name = "vae"
    kind: Literal["vae", "phantom"] = "vae"
    parents: Annotated[list[Name], OneOrMany] = []
    latents: int = Field(16, ge=1)
    width: int = Field(16, ge=2)
    beta: PositiveFloat = 5.0
    steps: int = Field(1500, ge=1)
    batch_size: int = Field(32, ge=1)
    learning_rate: PositiveFloat = 2e-3
