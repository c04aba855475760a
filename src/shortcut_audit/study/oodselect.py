"""Settings of OODSelect and its zoo."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from shortcut_audit.study.base import OneOrMany, Settings
from shortcut_audit.study.models import Network


class ZooRecipe(Settings):
    """All that one run of the zoo depends on, besides its number."""

    networks: Annotated[list[Network], OneOrMany] = Field(
        [Network(width=4), Network(width=8)], min_length=1
    )
    checkpoints: int = Field(4, ge=1)
    steps_per_checkpoint: int = Field(100, ge=1)


class Zoo(ZooRecipe):
    # With fewer, the tuning and test models would come from under five runs each.
    runs: int = Field(50, ge=25)
    runs_per_job: int = Field(25, ge=1)

    @model_validator(mode="after")
    def _enough_runs(self) -> Self:
        if self.runs < 5 * len(self.networks):
            raise ValueError(
                f"each network needs five runs: set `runs` to {5 * len(self.networks)}."
            )
        return self

    @property
    def recipe(self) -> ZooRecipe:
        return ZooRecipe(**{key: getattr(self, key) for key in ZooRecipe.model_fields})

    @property
    def shards(self) -> list[list[int]]:
        runs = list(range(self.runs))
        return [runs[first : first + self.runs_per_job] for first in runs[:: self.runs_per_job]]


class Search(Settings):
    sizes: Annotated[list[Annotated[int, Field(ge=2)]], OneOrMany] | None = None
    trials: int = Field(10, ge=1)
    steps: int = Field(200, ge=1)


class OODSelect(Search):
    zoo: Zoo = Zoo()

    @property
    def search(self) -> Search:
        return Search(**{key: getattr(self, key) for key in Search.model_fields})
