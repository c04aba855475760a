import importlib
import inspect
import re
from typing import get_args

import pytest
from helpers import HOME

from shortcut_audit import api
from shortcut_audit.core.settings import Settings
from shortcut_audit.study.schema import Study


@pytest.fixture
def reference(monkeypatch):
    monkeypatch.syspath_prepend(HOME / "docs")
    return importlib.import_module("reference")


def sections_below(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        yield annotation
        for field in annotation.model_fields.values():
            yield from sections_below(field.annotation)
    for argument in get_args(annotation):
        yield from sections_below(argument)


def test_the_reference_is_that_of_the_schema_and_the_docstrings(reference):
    pages = {file: reference.page(file) for file in reference.PAGES}
    for file, text in (pages | {reference.calls.PAGE: reference.calls.page()}).items():
        assert file.read_text() == text, "run: python docs/reference.py"


def test_every_key_is_in_the_table_of_its_section(reference):
    for section in sections_below(Study):
        assert set(section.model_fields) == set(reference.listed(section).model_fields)


def test_every_key_has_a_row(reference):
    for section in reference.SECTIONS:
        text = "".join(reference.table(own) for own in section.__mro__ if own in reference.SECTIONS)
        if section.__name__ == "Part":
            text += reference.table(reference.BY_NAME["Dataset"])
        cells = " ".join(re.findall(r"(?m)^(?:\| )?([*[`].*?[*)`])(?: \||: )", text))
        assert set(section.model_fields) <= set(re.findall(r"`(\w+)[:`]", cells))


def test_every_argument_is_explained_by_its_call_or_by_one_that_it_refers_to(reference):
    def own(call):
        return set(re.findall(r"\w+", " ".join(reference.calls.arguments(call))))

    def explained(call):
        others = re.findall(r"arguments are those of `(\w+)`", call.__doc__)
        return own(call).union(*(explained(getattr(api, other)) for other in others))

    for _, name, _ in reference.calls.BLOCK.findall(reference.calls.PAGE.read_text()):
        call = getattr(api, name)
        assert own(call) <= set(inspect.signature(call).parameters) <= explained(call) | {"options"}
