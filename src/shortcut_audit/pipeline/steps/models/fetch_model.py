"""Downloads a Hugging Face model and notes its folder, so that no other job needs a connection."""

from pathlib import Path

from shortcut_audit.core.files import write_text
from shortcut_audit.models.hub.fetching import fetch_model


def main(name: str, note: Path) -> None:
    write_text(str(fetch_model(name)), note)
