import re
from typing import get_args

from helpers import HOME

from shortcut_audit.study.base import Settings
from shortcut_audit.study.schema import Study


def keys_below(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        for key, field in annotation.model_fields.items():
            yield from (key, *keys_below(field.annotation))
    for argument in get_args(annotation):
        yield from keys_below(argument)


def test_the_reference_names_every_key():
    quoted = re.findall(r"`([^`\n]+)`", (HOME / "config/README.md").read_text())
    assert set(keys_below(Study)) - set(re.findall(r"\w+", " ".join(quoted))) == set()
