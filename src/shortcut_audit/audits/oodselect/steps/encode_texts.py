"""Stores one frozen encoder's features of every text, for the heads of all shifts."""

from pathlib import Path

from shortcut_audit.core.files import write_array
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.dataset import TEXT
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.hub.inference import text_features


def main(max_tokens: int, device: Device, encoder: Path, samples: Path, features: Path) -> None:
    texts = read_table(samples)[TEXT].tolist()
    write_array(text_features(encoder, texts, max_tokens, resolve_device(device)), features)
