"""The names of Hugging Face models, in a study and as files."""

import re
from typing import Annotated

from pydantic import Field

from shortcut_audit.core.seeds import seed_for

# A model is given by its name on the Hugging Face hub, or by a folder.
HubModel = Annotated[str, Field(min_length=1)]


def file_key(name: str, identity: str) -> str:
    """Returns a readable file name that differs for each `identity`."""
    readable = re.sub(r"[^A-Za-z0-9_.]+", "-", name.rstrip("/").rpartition("/")[2]).strip("-.")
    return f"{readable[:60] or 'model'}-{seed_for(identity) % 16**6:06x}"
