"""Notices changes to the user's own edits, architectures and readers."""

from pathlib import Path

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import sha256
from shortcut_audit.core.user_code.functions import code_file
from shortcut_audit.core.user_code.modules import files_named_in, is_users, modules_of
from shortcut_audit.data.config.dataset import Source
from shortcut_audit.data.tables.reading import table_digest
from shortcut_audit.study.schema import Study


def code_hashes(study: Study) -> dict[str, list[str]]:
    """Returns, for each user function, the hashes of the modules that it may import."""
    for function in study.functions:
        if (file := code_file(function)) and not file.is_file():
            raise AuditError(f"The file {file} of the function {function} does not exist.")
    return {
        function: [sha256(file) for file in sorted(_files_of(function)) if file.is_file()]
        for function in study.functions
    }


def reader_digests(source: Source) -> list[str]:
    """Each reader is called, since only its table shows whether its data has changed."""
    if not source.root:
        return []
    roots = [(part.reader, source.root / (part.root or "")) for part in source.whole_parts]
    readers = roots or [(source.reader, source.root)]
    return [table_digest(reader, root) for reader, root in readers if reader]


def _files_of(function: str) -> set[Path]:
    """The modules that a function may import, and the files that these name, such as an overlay."""
    modules = modules_of(function)
    return modules.union(
        *(files_named_in(module) for module in modules if is_users(module.resolve()))
    )
