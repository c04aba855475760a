"""An unconditional diffusion model, which a classifier steers to explain itself."""
