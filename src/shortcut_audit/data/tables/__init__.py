"""Users' table files, however they were saved, as frames of text."""

TABLE_SUFFIXES = frozenset(
    {".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".parquet", ".jsonl", ".npz"}
)
