import json
import math
import os
import signal
import time

import numpy as np
import pytest
import torch

from benchmarks.ops.__main__ import main
from benchmarks.ops.clouds import make_clouds, read_scan
from benchmarks.ops.contest import OURS, Attempt, Case
from benchmarks.ops.report import Row, summary
from benchmarks.ops.runner import HUGE_PAGES, Result, Runner
from benchmarks.ops.suites import OPS, SUITES
from pcdet3d import ops

SCAN = np.random.default_rng(0).random((300, 3), dtype=np.float32)


def prepare(op, cloud="scan"):
    case = Case(op, 500, 2, cloud)
    return OPS[op].prepare(case, torch.from_numpy(make_clouds(cloud, SCAN, 2, 500)))


def results(op, name, inputs):
    return [read(call()) for _, call, read in OPS[op].contenders[name](inputs)]


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("cloud", ["scan", "lattice", "duplicates"])
def test_plain_torch_agrees_whatever_the_ties(op, cloud):
    inputs = prepare(op, cloud)
    for name in (OURS, "torch"):
        assert OPS[op].agrees(inputs, results(op, name, inputs)[0])


def last_from_elsewhere(indices):
    return torch.cat([indices[..., :-1], indices[..., -1:].roll(1, 1)], -1)


@pytest.mark.parametrize(
    ("op", "spoil"),
    [
        ("fps", lambda picks: picks[:, :-1]),
        ("fps", lambda picks: torch.cat([picks[:, :-1], picks[:, :1] + 0.01], 1)),
        ("knn", last_from_elsewhere),
        ("knn", lambda indices: indices[..., [0, *range(15)]]),
        ("three_nn", last_from_elsewhere),
        ("ball_query", last_from_elsewhere),
        ("ball_query", lambda indices: indices[..., :1].expand_as(indices)),
        ("grid_subsample", lambda means: [cloud[1:] for cloud in means]),
        ("grid_subsample", lambda means: [cloud + 0.01 for cloud in means]),
        ("spatial_order", lambda order: order.clamp_min(1)),
        ("group", lambda step: (step[0], step[1].roll(1, 1))),
        ("group", lambda step: (step[0] * 1.01, step[1])),
        ("edge_attention", lambda step: (*step[:-1], -step[-1])),
        ("invert_indices", lambda step: (step[0].flip(1),)),
    ],
)
def test_a_wrong_result_disagrees(op, spoil):
    inputs = prepare(op)
    assert not OPS[op].agrees(inputs, spoil(results(op, OURS, inputs)[0]))


def test_the_suites_cover_every_op():
    for suite in ("standard", "gpu"):
        assert {case.op for case in SUITES[suite]()} == set(OPS)
    assert {case.op for case in SUITES["stress"]()} <= set(OPS)


@pytest.fixture
def runner(monkeypatch):
    for name in ("OMP_NUM_THREADS", HUGE_PAGES):
        monkeypatch.setenv(name, "1")  # undoes what the runner sets
    return Runner(["scipy", "torch"], "cpu", threads=1, budget=0, patience=1e9)


def wrong(inputs):
    yield Attempt("wrong", lambda: ops.knn(*inputs[:3]).indices.roll(1, 1))


def wrong_then_right_then_crashes(inputs):
    yield from wrong(inputs)
    yield Attempt("right", lambda: time.sleep(0.01) or ops.knn(*inputs[:3]).indices)
    yield from crashes(inputs)


def crashes(inputs):
    yield Attempt("", lambda: os._exit(3))


def raises(inputs):
    yield Attempt("", lambda: 1 / 0)


def overruns(inputs):
    yield Attempt("", lambda: signal.setitimer(signal.ITIMER_REAL, 0.001) and time.sleep(30))


@pytest.mark.parametrize(
    ("contender", "cell", "sound"),
    [
        (wrong, "DISAGREES", False),
        (wrong_then_right_then_crashes, "scipy", True),
        (crashes, "scipy FAILED", True),
        (raises, "scipy FAILED", True),
        (overruns, "scipy >60,000", True),
    ],
)
def test_a_faulty_peer_is_named_and_the_run_goes_on(runner, contender, cell, sound):
    case = Case("knn", 300)
    result = runner.run_one(case, SCAN[None], contender, limit=60, rival=math.inf)
    row = Row(case, {OURS: Result(1e-3, agrees=True), "scipy": result})
    assert cell in row.line()
    assert row.sound == sound
    assert ("no peer finished" in summary([row])) == (contender is overruns)


def test_goals_are_judged_against_the_fastest_peer_or_a_copy():
    def goals(copy):
        times = {OURS: 3.0, "torch": 4.5, "scipy": 30.0, "copy": copy}
        case = Case("group", 100, goal=2, goal_copies=1.5)
        return Row(case, {name: Result(t, agrees=True) for name, t in times.items()}).goals

    assert goals(copy=1.0) == {"2x": False}
    assert goals(copy=2.5) == {"1.5 copies": True}


@pytest.mark.usefixtures("runner")
def test_the_command_writes_a_table_json_and_a_chart(tmp_path):
    np.save(tmp_path / "scan.npy", SCAN)
    cases = ["--ops", "three_nn", "--sizes", "100", "30000", "--peers", "torch", "scipy", "cupy"]
    files = ["--files", str(tmp_path / "scan.npy"), "--out", str(tmp_path)]
    assert main([*cases, *files, "--budget", "0"]) == 0

    record = json.loads((tmp_path / "custom-cpu.json").read_text())
    small, large = (row["results"] for row in record["rows"])
    assert {name: r["agrees"] for name, r in small.items()} == dict.fromkeys(
        [OURS, "scipy", "torch"], True
    )
    assert large["torch"]["left_out"] == "brute force"
    table = (tmp_path / "custom-cpu.md").read_text()
    assert "missing peers: cupy" in table
    assert "torch left out" in table
    assert (tmp_path / "custom-cpu.png").read_bytes().startswith(b"\x89PNG")


def test_an_unreadable_file_is_named(tmp_path, capsys):
    np.save(tmp_path / "flat.npy", SCAN[:, :2])
    with pytest.raises(SystemExit):
        main(["--files", str(tmp_path / "flat.npy")])
    assert "flat.npy: expected rows that start with x, y, z" in capsys.readouterr().err


def test_a_far_away_scan_keeps_its_detail_and_is_copied_without_overlap(tmp_path):
    np.save(tmp_path / "far.npy", np.vstack([SCAN.astype(float) + 5e6, [np.nan, 0, 0]]))
    scan = read_scan(tmp_path / "far.npy")
    np.testing.assert_allclose(scan, SCAN - SCAN.min(0), atol=1e-6)
    (cloud,) = make_clouds("scan", scan, 1, 1200)
    _, sizes = np.unique(cloud[:, :2] > 1.01, axis=0, return_counts=True)
    assert sizes.tolist() == [300] * 4


def test_reads_a_lidar_sweep(samples):
    assert read_scan(samples / "formats/kitti_004747.bin").shape == (123_488, 3)
