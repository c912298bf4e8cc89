"""Prepared scenes on disk: built once, in parallel, and then memory-mapped.

An entry is one file, named after everything that it was made from, so a changed source or setting
leads to another entry. It appears by a rename, so it is never seen half-written.
"""

import hashlib
import json
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from lightning.fabric.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset
from tqdm.auto import tqdm

from pcdet3d.errors import InputError, InputWarning
from pcdet3d.io import replacing

# Raise this whenever the same sources and settings would give other arrays than before.
FORMAT_VERSION = 1
_MAX_WORKERS = 16  # the largest rooms take about 1 GB each while they are prepared


@dataclass(frozen=True)
class Job:
    """How to prepare one scene. `build` must depend on nothing but `files` and `settings`."""

    name: str
    files: Sequence[Path]
    settings: Mapping[str, Any]
    build: Callable[[], Mapping[str, np.ndarray]]

    def digest(self) -> str:
        # The change time also catches a same-sized copy that keeps the old modification time.
        stamps = [
            (str(file.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            for file in self.files
            for stat in [file.stat()]
        ]
        identity = json.dumps([FORMAT_VERSION, self.name, self.settings, stamps], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Entry:
    """A prepared scene. All processes that read it share one copy, in the system's page cache."""

    name: str
    path: Path

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        # Unlike NumPy's, torch's memory maps hold no file descriptor open.
        tensors = torch.load(self.path, mmap=True, weights_only=True)
        return {key: tensor.numpy() for key, tensor in tensors.items()}

    def is_ready(self) -> bool:
        try:
            return bool(self.arrays)
        except (OSError, RuntimeError):
            return False

    def __reduce__(self) -> tuple[type, tuple[str, Path]]:
        # A spawned loader worker maps the file itself rather than receiving a copy.
        return Entry, (self.name, self.path)


def prepare(jobs: Sequence[Job], cache_dir: Path) -> list[Entry]:
    """Return each job's entry, first building those that `cache_dir` lacks."""
    entries = [
        Entry(job.name, cache_dir / f"{job.name.replace('/', '_')}-{job.digest()}.pt")
        for job in jobs
    ]
    missing = [
        (job, entry) for job, entry in zip(jobs, entries, strict=True) if not entry.is_ready()
    ]
    if missing:
        cache_dir.mkdir(parents=True, exist_ok=True)
        if fault := _build_all(missing):
            raise fault
    return entries


def _build_all(missing: list[tuple[Job, Entry]]) -> Exception | None:
    """Return the first fault. Raised here, its traceback would keep the workers alive."""
    # A loader is the pool because its workers use one thread each and end with their parent.
    workers = min(len(missing), suggested_max_num_workers(1) + 1, _MAX_WORKERS)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This DataLoader will create")
        pool = DataLoader(
            _Builder(missing),
            batch_size=None,
            num_workers=workers if len(missing) > 1 else 0,
            generator=torch.Generator(),  # a cold cache must not advance the global generator
        )
        outcomes = iter(pool)
    with tqdm(outcomes, "Preparing", total=len(missing), unit="scene") as progress:
        for outcome in progress:
            if isinstance(outcome, Exception):
                return outcome
            for note in outcome:
                tqdm.write(note, file=sys.stderr)
    return None


@dataclass
class _Builder(Dataset):
    """Builds entries. Input faults are returned, since a loader adds tracebacks to raised ones."""

    missing: list[tuple[Job, Entry]]

    def __len__(self) -> int:
        return len(self.missing)

    def __getitem__(self, index: int) -> list[str] | Exception:
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", InputWarning)
                _build(*self.missing[index])
        except (InputError, OSError) as error:
            return error
        return [str(warning.message) for warning in caught]


def _build(job: Job, entry: Entry) -> None:
    with FileLock(entry.path.with_name(f".{entry.path.name}.lock")):
        if entry.is_ready():  # another run built it while this one waited
            return
        tensors = {key: torch.tensor(array) for key, array in job.build().items()}
        with replacing(entry.path) as draft, draft.open("wb") as file:
            torch.save(tensors, file)
