"""The rows of a Parquet file."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from shortcut_audit.data.tables.lines import Line, as_text, require_within_limits


def parquet_lines(path: Path) -> Iterator[Line]:
    """Numbered as a spreadsheet would show them, below a header."""
    table = pq.ParquetFile(path)
    layout = table.metadata
    require_within_limits(
        path,
        rows=layout.num_rows,
        cells=layout.num_rows * layout.num_columns,
        bytes=sum(layout.row_group(n).total_byte_size for n in range(layout.num_row_groups)),
    )
    yield 1, table.schema_arrow.names
    number = 1
    for batch in table.iter_batches(batch_size=10_000):
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            number += 1
            yield number, [as_text(value) for value in row]
