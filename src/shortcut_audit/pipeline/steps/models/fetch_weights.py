"""Copies pretrained weights into the results, so that no other job needs a connection."""

from pathlib import Path

from shortcut_audit.models.architectures import fetch_weights
from shortcut_audit.models.config import Network


def main(network: Network, weights: Path) -> None:
    fetch_weights(network, weights)
