"""Copies the weights of FID's or LPIPS's network into the results."""

from pathlib import Path

from shortcut_audit.models.perceptual import fetch_standard
from shortcut_audit.models.perceptual_config import Standard


def main(name: Standard, file: Path | None, weights: Path) -> None:
    fetch_standard(name, file, weights)
