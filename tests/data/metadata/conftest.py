import pytest
from helpers import COLUMNS, rows_of, write_pictures


@pytest.fixture
def harmonised(tmp_path):
    """Takes columns of cells, and settings. Files and labels are supplied where not given."""

    def harmonised(cells, **settings):
        count = len(next(iter(cells.values())))
        files = [f"images/{n}.png" for n in range(count)]
        write_pictures(tmp_path, files)
        table = {
            "File": files,
            "Finding": ["ab"[n % 2] for n in range(count)],
            "Patient": list(range(count)),
        } | cells
        rows = [table, *zip(*table.values(), strict=True)]
        (tmp_path / "t.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
        return rows_of(**{"root": tmp_path, "metadata": "t.tsv", "columns": COLUMNS} | settings)

    return harmonised
