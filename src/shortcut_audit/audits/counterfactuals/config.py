"""Settings of the audit that evaluates generated images."""

from pydantic import Field

from shortcut_audit.generators.config import VAE, Validation


class Counterfactuals(Validation):
    minimality_steps: int = Field(500, ge=1)
    """The training steps of the VAE for minimality."""

    @property
    def minimality_vae(self) -> VAE:
        return VAE(name="minimality", steps=self.minimality_steps)
