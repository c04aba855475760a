"""Decides when discovery runs."""

from shortcut_audit.audits.audit import NEEDS_A_NETWORK, Audit, Layout
from shortcut_audit.audits.discovery.config import Discovery
from shortcut_audit.models.config import Network


class DiscoveryAudit(Audit[Discovery]):
    """The search for shortcuts that no column names."""

    config = Discovery
    title = "the search for hidden shortcuts"

    @property
    def skip_reason(self) -> str | None:
        return self.missing_requirement or (None if self.study.runnable else NEEDS_A_NETWORK)

    @property
    def networks(self) -> list[Network]:
        return [self.settings.encoder] if self.settings.encoder else []

    @property
    def layout(self) -> Layout:
        tables = [model.name for model in self.study.external if model.form == "table"]
        return {
            name: {"examples": f"discovery/{name}/examples"}
            | {t: f"discovery/{name}/{t}.parquet" for t in ("candidates", "summary", "groups")}
            for name in self.study.audited
            if name not in tables
        }


AUDIT = DiscoveryAudit
