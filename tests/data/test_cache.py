import multiprocessing
import os
import pickle
import signal
import time
from functools import partial

import numpy as np
import pytest
import torch

from pcdet3d.data.cache import Job, prepare
from pcdet3d.errors import InputError
from pcdet3d.io import read_table

fork = multiprocessing.get_context("fork")


def build(file, scale):
    with (file.parent / "builds").open("a") as builds:
        builds.write(file.stem)
    return {"values": read_table(file, ["a", "b"])[0] * scale}


def job(file, scale=1):
    return Job(f"area/{file.stem}", [file], {"scale": scale}, partial(build, file, scale))


def values(file, scale=1):
    (entry,) = prepare([job(file, scale)], file.parent / "cache")
    return entry.arrays["values"].tolist()


def builds(file):
    return "".join(sorted((file.parent / "builds").read_text()))


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a.txt").write_text("1 2")
    return tmp_path / "a.txt"


def test_an_entry_is_built_once(file):
    assert values(file) == values(file) == [1, 2]
    assert builds(file) == "a"


def test_a_changed_setting_is_never_stale(file):
    assert [values(file, scale) for scale in (1, 2, 1)] == [[1, 2], [2, 4], [1, 2]]


def test_a_changed_file_is_never_stale_even_with_its_old_size_and_date(file):
    values(file)
    before = file.stat()
    time.sleep(0.02)  # the file system's clock is coarse
    file.write_text("3 4")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert values(file) == [3, 4]


def test_a_damaged_entry_is_built_again(file):
    values(file)
    (entry,) = (file.parent / "cache").glob("*.pt")
    entry.write_bytes(entry.read_bytes()[:200])
    assert values(file) == [1, 2]


def test_preparation_killed_while_writing_leaves_no_entry(file):
    def die_while_saving(tensors, stream):
        stream.write(b"half")
        stream.flush()
        os.kill(os.getpid(), signal.SIGKILL)

    def run():
        torch.save = die_while_saving
        values(file)

    (process := fork.Process(target=run)).start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert not list((file.parent / "cache").glob("*.pt"))
    assert values(file) == [1, 2]
    assert not list((file.parent / "cache").glob("*.partial"))


def test_runs_that_share_a_cache_build_each_entry_once(tmp_path):
    files = [tmp_path / f"{name}.txt" for name in "abcdef"]
    for number, file in enumerate(files):
        file.write_text(f"{number} 0")
    jobs = [job(file) for file in files]
    (other := fork.Process(target=prepare, args=(jobs, tmp_path / "cache"))).start()
    entries = prepare(jobs, tmp_path / "cache")
    other.join()
    assert other.exitcode == 0
    assert [entry.arrays["values"][0] for entry in entries] == list(range(6))
    assert builds(files[0]) == "abcdef"


def test_workers_pass_on_notes_and_faults_plainly(file, capfd):
    (damaged := file.with_name("b.txt")).write_bytes(b"1\x002")
    (empty := file.with_name("c.txt")).touch()
    with pytest.raises(InputError) as fault:
        prepare([job(file), job(damaged), job(empty)], file.parent / "cache")
    assert str(fault.value) == f"{empty}: holds no points"
    assert f"{damaged}, line 1: a stray byte" in capfd.readouterr().err


def test_an_entry_travels_to_a_worker_without_its_arrays(tmp_path):
    (entry,) = prepare([Job("big", [], {}, lambda: {"values": np.ones(100_000)})], tmp_path)
    assert entry.arrays["values"].sum() == 100_000
    assert len(pickle.dumps(entry)) < 1000
    assert pickle.loads(pickle.dumps(entry)).arrays["values"].sum() == 100_000
