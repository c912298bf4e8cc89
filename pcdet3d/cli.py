"""The `pcdet3d` program, also installed as `lightning`.

Each command imports what it needs, so that `--help` does not wait for torch.
"""

import argparse
import logging
import sys
from collections.abc import Sequence

from pcdet3d.errors import InputError

_COMMANDS = {
    "fit": "train from a recipe: fit --config mdnn_demo",
    "validate": "score a checkpoint on the held-out rooms, as val/...",
    "test": "score a checkpoint on the held-out rooms, as test/...",
    "crossval": "train and score once for each fold, and pool the counts",
    "predict": "label scans or find boxes in them: predict CHECKPOINT SCAN... --out DIR",
    "view": "look at a scan or a result, in a window or as a web page",
    "info": "show versions, the SIMD level and the CUDA architectures built",
}


def main(argv: Sequence[str] | None = None) -> int:
    args = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        description="Deep learning on indoor point clouds.",
        epilog="Add --help to a command for its settings.",
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary, description=summary)
    # The other commands parse their own arguments.
    command = parser.parse_args(args if args[:1] == ["info"] else args[:1] or ["--help"]).command
    _show_progress_messages()
    try:
        return _run(command, args[1:])
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


def _run(command: str, args: list[str]) -> int:
    if command == "predict":
        from pcdet3d.predict.command import main as predict

        return predict(args)
    if command == "view":
        from pcdet3d.viz.view import main as view

        view(args)
    elif command == "info":
        from pcdet3d.info import report

        print(report())
    elif command == "crossval":
        from pcdet3d.training.crossval import CrossValidation

        CrossValidation(args)
    else:
        from pcdet3d.training.command import Command

        Command([command, *args])
    return 0


def _show_progress_messages() -> None:
    log = logging.getLogger("pcdet3d")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]
