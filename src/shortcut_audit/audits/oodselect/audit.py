"""When OODSelect runs, and which models it needs."""

from pathlib import Path

from shortcut_audit.audits.audit import NEEDS_A_SHIFT, Audit
from shortcut_audit.audits.oodselect.config import OODSelect
from shortcut_audit.models.config import Network


class OODSelectAudit(Audit[OODSelect]):
    """OODSelect, the search for target samples on which better models do worse."""

    config = OODSelect
    title = "OODSelect"
    credit = "OODSelect is by Salaudeen, Zhang, Alhamoud, Beery and Ghassemi (NeurIPS 2025)."

    @property
    def missing_requirement(self) -> str | None:
        return None if self.study.shifts else NEEDS_A_SHIFT

    def validate(self) -> None:
        zoo, is_text = self.settings.zoo, self.study.dataset.is_text
        if is_text and (zoo.networks or not zoo.encoders):
            raise ValueError(
                "a zoo for texts has `encoders` and no `networks`, as in "
                "`oodselect: {zoo: {encoders: [distilbert/distilbert-base-uncased]}}`."
            )
        if zoo.encoders and not is_text:
            raise ValueError("the zoo's `encoders` read texts. For images, name its `networks`.")
        if is_text and self.settings.describe.ranker:
            raise ValueError("the models of oodselect.describe need images, and this is text.")

    @property
    def networks(self) -> list[Network]:
        return [*self.settings.zoo.networks]

    @property
    def hub_models(self) -> list[str]:
        encoders = [encoder.model for encoder in self.settings.zoo.encoders]
        return [*encoders, *self.settings.describe.models]

    @property
    def extras(self) -> list[str]:
        needs = {"text": self.settings.zoo.encoders, "describe": self.settings.describe.models}
        return [extra for extra, needed in needs.items() if needed]

    @property
    def files(self) -> dict[Path, str]:
        return dict.fromkeys(self.settings.subsets, "oodselect.subsets")


AUDIT = OODSelectAudit
