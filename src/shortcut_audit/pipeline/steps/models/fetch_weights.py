"""Copies pretrained weights into the results, so that no other job needs a connection."""

from pathlib import Path

from shortcut_audit.models.config import Network
from shortcut_audit.models.pretrained import fetch_weights


def main(network: Network, weights: Path) -> None:
    fetch_weights(network, weights)
