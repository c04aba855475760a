import runpy
from typing import get_args

from helpers import HOME

from shortcut_audit.core.settings import Settings
from shortcut_audit.study.schema import Study

REFERENCE = runpy.run_path(HOME / "docs/reference.py")


def sections_below(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        yield annotation
        for field in annotation.model_fields.values():
            yield from sections_below(field.annotation)
    for argument in get_args(annotation):
        yield from sections_below(argument)


def test_the_reference_is_that_of_the_schema():
    written = (HOME / "config/README.md").read_text()
    assert written == REFERENCE["page"](), "run: python docs/reference.py"


def test_every_key_is_in_the_table_of_its_section():
    for section in sections_below(Study):
        assert set(section.model_fields) == set(REFERENCE["listed"](section).model_fields)
