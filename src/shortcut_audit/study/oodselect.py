"""Settings of OODSelect's search, and of the description of its subset."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shortcut_audit.study.base import ImageSize, OneOrMany, Settings, require_distinct
from shortcut_audit.study.zoo import HubModel, Zoo

Loss = Literal["r", "r2"]


class Search(Settings):
    sizes: Annotated[list[Annotated[int, Field(ge=2)]], OneOrMany] | None = None
    loss: Loss = "r"
    trials: int = Field(4, ge=1)
    steps: int = Field(30, ge=1)
    permutations: int = Field(19, ge=0)
    split_by: Literal["run", "family"] = "run"
    keep_class_shares: bool = False


class Comparison(Settings):
    """Which subset is described, and what it is held against."""

    size: int | None = None
    against: Literal["rest", "source"] = "rest"
    within: str | None = None


class Proposal(Settings):
    captions: int = Field(25, ge=1)
    proposals: int = Field(25, ge=1)


class Describe(Comparison, Proposal):
    captioner: HubModel | None = None
    proposer: HubModel | None = None
    ranker: HubModel | None = None
    phrases: Annotated[list[Annotated[str, Field(min_length=1)]], OneOrMany] = []
    tested: int = Field(200, ge=5)
    image_size: ImageSize = 224

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.captioner) != bool(self.proposer):
            raise ValueError("the `proposer` reads what the `captioner` writes: name both.")
        if bool(self.ranker) != bool(self.phrases or self.proposer):
            raise ValueError(
                "a `ranker`, such as google/siglip-base-patch16-224, tests your `phrases` or "
                "those of a `proposer`: give it with one of them."
            )
        return self

    @property
    def models(self) -> list[str]:
        return [name for name in (self.captioner, self.proposer, self.ranker) if name]

    @property
    def comparison(self) -> Comparison:
        return self.part(Comparison)

    @property
    def proposal(self) -> Proposal | None:
        return self.part(Proposal) if self.proposer else None


class OODSelect(Search):
    zoo: Zoo = Zoo()
    describe: Describe = Describe()
    subsets: Annotated[list[Path], OneOrMany] = []

    @model_validator(mode="after")
    def _named_apart(self) -> Self:
        require_distinct("the file names of `subsets`", (file.stem for file in self.subsets))
        return self

    @property
    def search(self) -> Search:
        return self.part(Search)
