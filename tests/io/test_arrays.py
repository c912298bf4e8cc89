import pickle

import numpy as np
import pytest
import torch

from pcdet3d import io
from pcdet3d.errors import InputError

FORMS = {
    "pickle 3": (lambda v, p: p.write_bytes(pickle.dumps(v, 3)), io.read_pickled_arrays),
    "pickle 5": (lambda v, p: p.write_bytes(pickle.dumps(v, 5)), io.read_pickled_arrays),
    "torch": (torch.save, io.read_torch_arrays),
    "npy": (lambda v, p: np.save(p, v), io.read_npy),
}
forms = pytest.mark.parametrize(("write", "read"), FORMS.values(), ids=list(FORMS))


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@forms
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "float32", "float64"])
def test_arrays_come_back(tmp_path, write, read, dtype):
    array = np.arange(6, dtype=dtype).reshape(2, 3)
    write(array, tmp_path / "a.npy")
    np.testing.assert_array_equal(read(tmp_path / "a.npy"), array, strict=True)


@forms
def test_pickled_code_is_not_run(tmp_path, write, read):
    write(np.array([Touch(tmp_path / "touched")]), tmp_path / "a.npy")
    with pytest.raises(InputError, match=r"a\.npy"):
        read(tmp_path / "a.npy")
    assert not (tmp_path / "touched").exists()


@forms
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
def test_a_truncated_file_is_named(tmp_path, write, read, kept):
    path = tmp_path / "a.npy"
    write(np.arange(2000), path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"a\.npy: damaged"):
        read(path)


def test_arrays_saved_under_numpy_1_load(tmp_path):
    torch.save({"a": np.arange(3)}, tmp_path / "a.pth", _use_new_zipfile_serialization=False)
    stored = (tmp_path / "a.pth").read_bytes()
    assert b"numpy._core." in stored
    (tmp_path / "a.pth").write_bytes(stored.replace(b"numpy._core.", b"numpy.core."))
    assert io.read_torch_arrays(tmp_path / "a.pth")["a"].tolist() == [0, 1, 2]
