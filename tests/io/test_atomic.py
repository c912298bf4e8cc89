import pytest

from pcdet3d.io import replacing


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def write(text, fail):
        with replacing(tmp_path / "last.ckpt") as draft:
            draft.write_text(text)
            if fail:
                raise OSError("disk full")

    write("old", fail=False)
    with pytest.raises(OSError, match="disk full"):
        write("new", fail=True)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"last.ckpt": "old"}
