"""The rows of a Parquet file. An image's cell becomes its name within the file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shortcut_audit.data.images.containers import member_names
from shortcut_audit.data.tables.lines import Line, as_text, numbered, require_within_limits


def parquet_lines(path: Path) -> Iterator[Line]:
    table = pq.ParquetFile(path)
    layout, schema = table.metadata, table.schema_arrow
    require_within_limits(path, rows=layout.num_rows, cells=layout.num_rows * layout.num_columns)
    first = next(table.iter_batches(batch_size=16), None)
    images = [n for n in schema.names if first and any(map(_is_image, first[n].to_pylist()))]
    others = [name for name in schema.names if name not in images]
    if not images:
        groups = map(layout.row_group, range(layout.num_row_groups))
        require_within_limits(path, bytes=sum(group.total_byte_size for group in groups))
    members, labels = [member_names(path, n, layout.num_rows) for n in images], _class_names(schema)

    def rows() -> Iterator[list[str]]:
        for batch in table.iter_batches(batch_size=10_000, columns=others):
            cells = (_cells(batch[name].to_pylist(), labels.get(name, {})) for name in others)
            yield from map(list, zip(*cells, strict=True))

    full_rows = (
        [*(member_column[number] for member_column in members), *row]
        for number, row in enumerate(rows())
    )
    return numbered([*images, *others], full_rows)


def _is_image(cell: Any) -> bool:
    """Bytes may also be text. Text holds no zero byte, while the start of an image file does."""
    if isinstance(cell, dict):
        return bool(cell.get("bytes"))
    return isinstance(cell, bytes) and (b"\0" in cell[:256] or cell.startswith((b"P5\n", b"P6\n")))


def _class_names(schema: pa.Schema) -> dict[str, dict[str, str]]:
    """Hugging Face's datasets store a label's number, and its names in the schema."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})
    labels = {
        name: feature.get("feature", feature)
        for name, feature in features.items()
        if isinstance(feature, dict)
    }
    return {
        column: {str(number): name for number, name in enumerate(label["names"])} | {"-1": ""}
        for column, label in labels.items()
        if "names" in label
    }


def _cells(values: list[Any], names: dict[str, str]) -> list[str]:
    def text(value: Any) -> str:
        if names and isinstance(value, list):
            return str(list(map(text, value)))
        # An image that is stored by its path alone is that path.
        plain = as_text(value["path"] if isinstance(value, dict) and "path" in value else value)
        return names.get(plain, plain)

    return list(map(text, values))
