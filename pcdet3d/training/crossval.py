"""`crossval`: one `fit` for each fold, scored together."""

import argparse
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pcdet3d.data.split import match_rooms
from pcdet3d.errors import InputError
from pcdet3d.training.command import Command
from pcdet3d.training.run_folder import claim_folder, show_scores

log = logging.getLogger(__name__)

_S3DIS_AREAS = [f"Area_{number}/*" for number in range(1, 7)]


class CrossValidation(Command):
    """Trains afresh for each fold, and pools the counts of the final models.

    Best checkpoints are not used, since they are chosen by the very rooms that they would score.
    """

    def __init__(self, args: Sequence[str]) -> None:
        parser = argparse.ArgumentParser(
            "pcdet3d crossval",
            description="Hold out each fold in turn. All other arguments are those of `fit`.",
            allow_abbrev=False,
        )
        parser.add_argument(
            "--folds",
            nargs="+",
            default=_S3DIS_AREAS,
            metavar="PATTERN",
            help="a glob pattern of rooms for each fold (default: the six Areas of S3DIS)",
        )
        own, others = parser.parse_known_args(args)
        self.folds: list[str] = own.folds
        super().__init__(["fit", *others])

    def fit(self, **kwargs: Any) -> None:
        self._check(kwargs["ckpt_path"])
        config = self.config.fit
        writes = self.trainer.is_global_zero
        if writes:
            folder = claim_folder(Path(self.trainer.default_root_dir), "crossval")
            config.trainer.default_root_dir = str(folder)
        scores = {}
        for fold in self.folds:
            log.info("Fold %s", fold)
            config.data.init_args.val_rooms = [fold]
            self._set_seed()
            self.instantiate_classes()
            super().fit(model=self.model, datamodule=self.datamodule)
            scores[fold] = self.model.scores
        first, *others = scores.values()
        pooled = sum(others, first)
        if writes:
            folds = {fold: score.as_dict() for fold, score in scores.items()}
            result = {"pooled": pooled.as_dict(), "folds": folds}
            (folder / "scores.json").write_text(json.dumps(result, indent=2))
            print(f"\nAll {len(folds)} folds pooled, as written to {folder / 'scores.json'}")
            show_scores(pooled, "val")

    def _check(self, checkpoint: str | None) -> None:
        """Refuse now what would otherwise fail, or mislead, after days of training."""
        if self.model.card.task != "segmentation":
            raise InputError("crossval pools the counts of points, so it is for segmentation only")
        if checkpoint is not None or "--data.val_rooms" in self.flags:
            raise InputError(
                "crossval trains afresh on --folds: drop --ckpt_path, --data.val_rooms"
            )
        if self.config.fit.trainer.limit_val_batches is not None:
            raise InputError("crossval scores every room: drop trainer.limit_val_batches")
        names = [source.name for source in self.datamodule.sources]
        seen: set[str] = set()
        for fold in self.folds:
            rooms = match_rooms(names, [fold])
            if rooms & seen:
                raise InputError(f"{min(rooms & seen)} is in more than one of the folds")
            seen |= rooms
