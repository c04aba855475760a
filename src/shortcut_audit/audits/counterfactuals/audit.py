"""Decides when generated images are evaluated."""

from shortcut_audit.audits.audit import NEEDS_A_GENERATOR, NEEDS_A_SHIFT, Audit, Layout, store_of
from shortcut_audit.audits.counterfactuals.config import Counterfactuals
from shortcut_audit.data.config.graph import COMPOSITION


class CounterfactualsAudit(Audit[Counterfactuals]):
    """How generated images are evaluated."""

    config = Counterfactuals
    credit = (
        "Counterfactuals follow the deep structural causal models of Pawlowski, Castro and "
        "Glocker (NeurIPS 2020), and their measures follow Melistas et al. (NeurIPS 2024)."
    )

    @property
    def is_default(self) -> bool:
        return super().is_default and bool(self.study.runnable)

    @property
    def missing_requirement(self) -> str | None:
        no_intervention = f"{NEEDS_A_SHIFT} Or declare a `graph`."
        return super().missing_requirement or (
            None if self.study.interventions else no_intervention
        )

    @property
    def model_skip_reason(self) -> str | None:
        return None if self.study.generators else NEEDS_A_GENERATOR

    @property
    def layout(self) -> Layout:
        study = self.study
        stores = [store_of(i.key, g.name) for i in study.interventions for g in study.generators]
        stores += [store_of(COMPOSITION, g.name) for g in study.generators if g.kind != "phantom"]
        return {"summary": "counterfactuals/summary.parquet", "stores": stores}


AUDIT = CounterfactualsAudit
