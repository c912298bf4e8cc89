"""Time pcdet3d's ops beside every installed peer, and check that the results agree."""

import argparse
import os
import sys
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchmarks.ops import report
from benchmarks.ops.clouds import KINDS, make_clouds, read_scan
from benchmarks.ops.contest import PEERS, Case
from benchmarks.ops.runner import HUGE_PAGES, Runner
from benchmarks.ops.suites import OPS, SEARCHES, SUITES
from benchmarks.timing import describe_machine
from pcdet3d.data.generated import generate_room


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ops", description=__doc__)
    add = parser.add_argument
    add("--suite", choices=SUITES, help="default: standard, or gpu with --device cuda")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--ops", nargs="+", choices=OPS, default=list(OPS), metavar="OP", help=", ".join(OPS))
    add("--peers", nargs="*", choices=PEERS, default=PEERS, metavar="PEER", help=", ".join(PEERS))
    add(
        "--files",
        nargs="+",
        type=Path,
        default=[],
        help="scans in metres: the first replaces the generated room, and others are searched "
        "as they are (.ply, .pcd, .xyz, .pts, .txt, .npy, KITTI .bin)",
    )
    add("--threads", type=positive, default=torch.get_num_threads(), help="for every library")
    add("--budget", type=float, default=0.1, help="seconds to repeat each best setting for")
    add("--out", type=Path, default=Path(__file__).parents[1] / "results", help="a folder")
    add = parser.add_argument_group("cases of your own, in place of a suite").add_argument
    add("--sizes", nargs="+", type=positive, help="points per cloud; default: 40000")
    add("--batches", nargs="+", type=positive, help="default: 1")
    add("--clouds", nargs="+", choices=KINDS, help="default: scan")
    add("--subset", type=positive, help="how many points are samples, queries or sources")
    add("--k", type=positive, help="neighbours; default: 16, or 64 in a ball")
    return parser


def _cases(args: argparse.Namespace, suite: str, scans: dict[str, np.ndarray]) -> list[Case]:
    if suite == "custom":
        shapes = args.sizes or [40_000], args.batches or [1], args.clouds or ["scan"]
        return [Case(*case, args.subset, args.k) for case in product(args.ops, *shapes)]
    paths = list(scans) if suite == "stress" else list(scans)[1:]
    files = [Case(op, len(scans[path]), 1, path, goal=1) for op in SEARCHES for path in paths]
    cases = [*SUITES[suite](), *files]
    return [case for op in args.ops for case in cases if case.op == op]


def _find_peers(args: argparse.Namespace) -> tuple[dict[str, str], dict[str, str]]:
    """The version of each peer that can take part, and what keeps the others out."""
    versions, missing = {}, {}
    for name in args.peers:
        if not any(name in OPS[op].contenders for op in args.ops):
            continue
        module, devices = PEERS[name]
        if args.device not in devices:
            missing[name] = f"({devices[0].upper()} only)"
            continue
        try:
            import_module(module)
        except (ImportError, OSError) as error:
            missing[name] = f"({error})"
        else:
            versions[name] = _version(name)
    return versions, missing


def _version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:  # CuPy's distributions are named after their CUDA version
        return import_module(name.replace("-", "_")).__version__


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 1 if pcdet3d fails or a result disagrees. A missed goal is only reported."""
    parser = _parser()
    args = parser.parse_args(arguments)
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda: torch sees no CUDA device")
    custom = args.sizes or args.batches or args.clouds or args.subset or args.k
    if custom and args.suite:
        parser.error("give either --suite or cases of your own")
    suite = "custom" if custom else args.suite or {"cpu": "standard", "cuda": "gpu"}[args.device]
    scans = {}
    for path in args.files:
        try:
            scans[str(path.resolve())] = read_scan(path)
        except (ValueError, OSError, EOFError, ImportError) as error:
            parser.error(f"{path}: {error}")
    cases = _cases(args, suite, scans)
    if not cases:
        parser.error(f"the {suite} suite has no case for {', '.join(args.ops)}")
    args.out.mkdir(parents=True, exist_ok=True)

    scan = next(iter(scans.values())) if scans else generate_room(0).points
    torch.set_num_threads(args.threads)
    versions, missing = _find_peers(args)
    # The stress suite only asks who is faster, and not by how much.
    patience = 2 if suite == "stress" else 100
    runner = Runner(list(versions), args.device, args.threads, args.budget, patience)
    setup = {
        "machine": describe_machine(args.device) | {HUGE_PAGES: os.environ[HUGE_PAGES]},
        "scan": f"{args.files[0].name if scans else 'generated room'}, {len(scan):,} points",
        "peers": versions,
        "missing_peers": missing,
    }

    @lru_cache(maxsize=8)
    def clouds(cloud: str, batch: int, size: int) -> np.ndarray:
        return scans[cloud][None] if cloud in scans else make_clouds(cloud, scan, batch, size)

    print(report.heading(setup), flush=True)
    rows = []
    for case in cases:
        rows.append(report.Row(case, runner.run(case, clouds(case.cloud, case.batch, case.size))))
        print(rows[-1].line(), flush=True)
    name = f"{suite}-{args.device}"
    report.write(rows, setup, args.out, name)
    print(report.summary(rows), f"Wrote {args.out / name}.md, .json and .png", sep="\n")
    return 0 if all(row.sound for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
