"""NumPy arrays as other projects store them. None of these readers runs code from the file."""

import pickle
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pcdet3d.errors import InputError

# All that a pickled array refers to, under the names that NumPy 1 and NumPy 2 write.
_ARRAY_PARTS: dict[str, Any] = {
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "numpy.core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
    "numpy._core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
    "numpy.core.multiarray.scalar": np.float64().__reduce__()[0],
    "numpy._core.multiarray.scalar": np.float64().__reduce__()[0],
    "numpy.core.numeric._frombuffer": np.empty(0).__reduce_ex__(5)[0],
    "numpy._core.numeric._frombuffer": np.empty(0).__reduce_ex__(5)[0],
}
_NUMBER_TYPES = [type(np.dtype(code)) for code in np.typecodes["AllInteger"] + "efd"]


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"{module}.{name} is not part of an array")
        return _ARRAY_PARTS[f"{module}.{name}"]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pickle.UnpicklingError, EOFError, RuntimeError, ValueError, LookupError) as error:
        raise InputError(f"{path}: damaged, or holds something other than arrays") from error


def read_npy(path: Path) -> np.ndarray:
    """Read a file written by `numpy.save`."""
    with _reading(path):
        return np.load(path, allow_pickle=False)


def read_pickled_arrays(path: Path) -> Any:
    """Read lists and dictionaries of arrays written by `pickle.dump`."""
    with _reading(path), path.open("rb") as file:
        return _ArrayUnpickler(file).load()


def read_torch_arrays(path: Path) -> Any:
    """Read lists, dictionaries and namespaces of arrays and tensors written by `torch.save`."""
    import torch  # here, so that reading and drawing scans need not wait for it

    allowed: list[Any] = [(part, name) for name, part in _ARRAY_PARTS.items()]
    with (
        _reading(path),
        torch.serialization.safe_globals([*allowed, *_NUMBER_TYPES, Namespace]),
        path.open("rb") as file,
    ):
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except OSError as error:  # how torch reports some truncated archives
            raise ValueError from error
