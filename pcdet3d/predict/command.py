"""The arguments of `pcdet3d predict`, and carrying on past a scan that fails."""

import argparse
import sys
import warnings
from pathlib import Path

from pcdet3d.errors import InputError
from pcdet3d.predict.destinations import Destinations


def main(args: list[str]) -> int:
    options = _parser().parse_intermixed_args(args)
    destinations = Destinations(options.out, options.scans, options.checkpoint, options.overwrite)

    from pcdet3d.data.frame import Frame
    from pcdet3d.inference import Predictor
    from pcdet3d.predict.results import predict_file

    predictor = Predictor(options.checkpoint, options.device)
    frame = Frame(options.units, options.up)
    options.out.mkdir(parents=True, exist_ok=True)
    failed = 0
    for scan in destinations.scans:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                print(predict_file(predictor, scan, frame, destinations), flush=True)
        except (InputError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            failed += 1
    if failed and len(destinations.scans) > 1:
        print(f"error: {failed} of {len(destinations.scans)} scans failed", file=sys.stderr)
    return 1 if failed else 0


def _show_warning(message: Warning | str, *place: object, **more: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pcdet3d predict",
        description="Label every point of scans, or find boxes in them: the checkpoint decides. "
        "Each result comes with a picture.",
    )
    add = parser.add_argument
    add("checkpoint", type=_path, metavar="CHECKPOINT", help="of pcdet3d, or an official 3DETR one")
    add("scans", type=_path, nargs="+", metavar="SCAN", help="PLY, PCD, LAS, LAZ, E57, NPY or text")
    add("--out", type=_path, required=True, metavar="DIR", help="the folder for the results")
    add("--units", choices=["m", "cm", "mm", "ft", "in"], help="of the scans (default: m)")
    add("--up", choices=["x", "y", "z"], default="z", help="the axis that points up (default: z)")
    add("--device", help="cpu, cuda or cuda:N (default: cuda if there is a GPU, else cpu)")
    add("--overwrite", action="store_true", help="replace earlier results, but never an input")
    return parser


def _path(text: str) -> Path:
    return Path(text).expanduser()
