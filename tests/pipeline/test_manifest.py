import pytest

from shortcut_audit.core.errors import AuditError
from shortcut_audit.pipeline.running.manifest import Manifest


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "folder").mkdir()
    for name in ("folder/a.csv", "folder/b.csv", "table"):
        (tmp_path / name).write_bytes(b"0.25,0.75")
    Manifest(tmp_path).record("first", "step", [], [tmp_path / "folder", tmp_path / "table"], 1)
    return Manifest(tmp_path)


@pytest.mark.parametrize("content", [b"0.25,0.76", b"0.25,0.7", b"", None])
def test_any_damage_is_named_with_what_to_delete(manifest, tmp_path, content):
    file = tmp_path / "folder/b.csv"
    file.unlink() if content is None else file.write_bytes(content)
    what = "missing" if content is None else "damaged"
    with pytest.raises(AuditError, match=rf"b.csv is {what}.*Delete \S+folder and run again"):
        manifest.verify([tmp_path / "table", tmp_path / "folder"])


def test_a_stray_file_and_one_without_checksums_are_no_damage(manifest, tmp_path):
    before = manifest.verify([tmp_path / "folder"])
    (stray := tmp_path / "folder/~$a.csv").touch()
    assert manifest.verify([tmp_path / "folder", stray])[:1] == before


def test_a_checkpoint_serves_only_the_job_that_left_it(manifest):
    (left := manifest.scratch("job", ["settings", "inputs"])).mkdir(parents=True)
    assert manifest.scratch("job", ["settings", "inputs"]).is_dir()
    assert not manifest.scratch("job", ["settings", "other inputs"]).exists()
    assert not left.exists()
