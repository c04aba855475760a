"""Building blocks of the schema, and the check of settings against it."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from shortcut_audit.core.errors import AuditError, listing, suggestion

# pydantic names a branch of a union like this, among the keys that lead to a mistake.
TYPE_NAME = re.compile(r"\w\[|^constrained-")
Part = TypeVar("Part", bound="Settings")


class Settings(BaseModel):
    """A section of a study. An unknown key is an error that lists the known ones."""

    model_config = ConfigDict(
        frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        known = cls.known_keys()
        if unknown := [str(key) for key in raw if key not in known]:
            raise ValueError(
                f"unknown key {listing(unknown)}.{suggestion(unknown[0], known)} "
                f"Allowed: {', '.join(known)}."
            )
        # A key left empty, as when all its entries are commented out, takes its default.
        stated = {key: value for key, value in raw.items() if value is not None}
        types = {key: field.annotation for key, field in cls.model_fields.items()}
        return {key: _respelled(value, types.get(key)) for key, value in stated.items()}

    @classmethod
    def known_keys(cls) -> list[str]:
        return list(cls.model_fields)

    def part(self, kind: type[Part], **others: Any) -> Part:
        """Keeps only the keys of `kind`, so that a job depends on no others."""
        own = (key for key in kind.model_fields if key in type(self).model_fields)
        return kind(**{key: getattr(self, key) for key in own} | others)


def _respelled(value: Any, annotation: Any) -> Any:
    """A choice such as `cuda` may be typed in any letter case."""
    if not (choices := _choices(annotation)):
        return value
    if isinstance(value, list):
        return [_respelled(item, annotation) for item in value]
    if isinstance(value, dict) and get_origin(annotation) is dict:
        return {key: _respelled(item, annotation) for key, item in value.items()}
    return value.lower() if isinstance(value, str) and value.lower() in choices else value


def _choices(annotation: Any) -> set[str]:
    parts = get_args(annotation)
    return set(parts) if get_origin(annotation) is Literal else set().union(*map(_choices, parts))


def _file_safe(name: str) -> str:
    if not (name.isascii() and name[:1].isalnum() and name.strip(NAME_LETTERS) == ""):
        raise ValueError(
            f"{name!r} becomes a file name: use letters, digits, '-', '_' and '.', "
            "and start with a letter or digit."
        )
    return name


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def merged(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings are united and all else is replaced, as Snakemake merges config."""
    result = dict(base)
    for key, value in update.items():
        nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if nested else value
    return result


def require_distinct(what: str, values: Iterable[object]) -> None:
    # Letter case is ignored because some file systems ignore it.
    seen = [str(value).casefold() for value in values]
    if repeated := sorted({value for value in seen if seen.count(value) > 1}):
        raise ValueError(f"{what} must differ, but {listing(repeated)} is given twice.")


NAME_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
OneOrMany = BeforeValidator(_as_list)
Name = Annotated[str, AfterValidator(_file_safe)]
Values = Annotated[list[str], OneOrMany, Field(min_length=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]
ImageSize = Annotated[int, Field(ge=16, le=2048)]
Device = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "mixed", "full"]


def validated(kind: type[Part], raw: Mapping[str, Any], heading: str) -> Part:
    try:
        return kind.model_validate(raw)
    except ValidationError as error:
        problems = "\n".join(f"  {_describe(problem)}" for problem in _telling(error.errors()))
        raise AuditError(f"{heading}\n{problems}") from None


def _telling(problems: list[ErrorDetails]) -> list[ErrorDetails]:
    """A key that takes several types fails for each. A wrong type matters only if all are wrong."""
    for problem in problems:
        problem["loc"] = tuple(part for part in problem["loc"] if not TYPE_NAME.search(str(part)))
    others = [problem["loc"] for problem in problems if not problem["type"].endswith("_type")]
    return [
        problem
        for problem in problems
        if not problem["type"].endswith("_type")
        or not any(place[: len(problem["loc"])] == problem["loc"] for place in others)
    ]


def _describe(problem: ErrorDetails) -> str:
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    if problem["type"] == "value_error":
        what = problem["msg"].removeprefix("Value error, ")
    elif problem["type"] == "missing":
        what = "this key is required."
    elif problem["type"] == "model_type":
        what = f"expected keys with values, but got {problem['input']!r}."
    else:
        what = f"{problem['msg']}, but got {problem['input']!r}."
    return f"{where.lstrip('.') or 'study'}: {what}"
