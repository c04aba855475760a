from shortcut_audit.core.tables import read_table


def load(audit, files):
    return read_table(files[0])
