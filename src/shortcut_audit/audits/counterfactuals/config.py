"""Settings of the audit that evaluates generated images."""

from pydantic import Field

from shortcut_audit.generators.config import VAE, Validation


class Counterfactuals(Validation):
    minimality_steps: int = Field(500, ge=1)
    """Training steps of the VAE that measures minimality."""

    @property
    def minimality_vae(self) -> VAE:
        return VAE(name="minimality", steps=self.minimality_steps)
