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
    first = next(table.iter_batches(batch_size=1), None)
    images = [name for name in schema.names if first and _is_image(first[name][0].as_py())]
    others = [name for name in schema.names if name not in images]
    if not images:
        groups = map(layout.row_group, range(layout.num_row_groups))
        require_within_limits(path, bytes=sum(group.total_byte_size for group in groups))
    members, labels = [member_names(path, n, layout.num_rows) for n in images], _class_names(schema)

    def rows() -> Iterator[list[str]]:
        for batch in table.iter_batches(batch_size=10_000, columns=others):
            cells = (_cells(batch[name].to_pylist(), labels.get(name, {})) for name in others)
            yield from map(list, zip(*cells, strict=True))

    named = ([*(own[number] for own in members), *row] for number, row in enumerate(rows()))
    return numbered([*images, *others], named)


def _is_image(cell: Any) -> bool:
    """Text holds no zero byte, and the start of every image file does."""
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    return isinstance(content, bytes) and b"\0" in content[:256] and len(content) > 32


def _class_names(schema: pa.Schema) -> dict[str, dict[str, str]]:
    """Hugging Face's datasets store a label's number, and its names in the schema."""
    told = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = told.get("info", {}).get("features", {})
    return {
        column: {str(number): name for number, name in enumerate(feature["names"])} | {"-1": ""}
        for column, feature in features.items()
        if isinstance(feature, dict) and "names" in feature
    }


def _cells(values: list[Any], names: dict[str, str]) -> list[str]:
    """An image that is stored by its path alone is that path."""
    texts = (as_text(v["path"] if isinstance(v, dict) and "path" in v else v) for v in values)
    return [names.get(text, text) for text in texts]
