"""Each run's own folder, with its metrics and checkpoints."""

import itertools
import logging
import math
from pathlib import Path

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.utilities import rank_zero_only

from pcdet3d.io import replacing
from pcdet3d.tasks.base import Scores, Task

log = logging.getLogger(__name__)


def claim_folder(root: Path, prefix: str) -> Path:
    """Create `root/<prefix>_<n>` with the next number, which no other run gets even in a race."""
    taken = [path.name.removeprefix(f"{prefix}_") for path in root.glob(f"{prefix}_*")]
    root.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(max((int(n) for n in taken if n.isdecimal()), default=-1) + 1):
        try:
            (folder := root / f"{prefix}_{number}").mkdir()
        except FileExistsError:
            continue
        break
    return folder


class RunLogger(CSVLogger):
    """Writes `metrics.csv` into a new folder under `root`, which is the trainer's `log_dir`."""

    def __init__(self, root: Path) -> None:
        super().__init__(root, name="", flush_logs_every_n_steps=1)

    @property
    def version(self) -> int | str:
        if self._version is None:
            self._claim()
        return "" if self._version is None else self._version

    @rank_zero_only
    def _claim(self) -> None:
        folder = claim_folder(Path(self.save_dir), "version")
        self._version = int(folder.name.removeprefix("version_"))

    def finalize(self, status: str) -> None:
        if self._experiment is not None:
            super().finalize(status)
        elif self._version is not None:  # a run that failed before it began leaves no folder
            Path(self.log_dir).rmdir()


class LastAndBest(Checkpoint):
    """Keeps `last.ckpt`, and `best.ckpt` by the task's monitored score."""

    def __init__(self) -> None:
        self.best_score = -math.inf

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        score = trainer.callback_metrics[str(task.monitor)].item()
        if score > self.best_score:
            self.best_score = score
            self._save(trainer, "best.ckpt")

    def on_train_epoch_end(self, trainer: Trainer, task: LightningModule) -> None:
        self._save(trainer, "last.ckpt")

    def _save(self, trainer: Trainer, name: str) -> None:
        if trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        path = Path(str(trainer.log_dir)) / name
        if trainer.is_global_zero:
            with replacing(path) as draft:
                trainer.save_checkpoint(draft)
        else:  # the others take part, but write nothing
            trainer.save_checkpoint(path)


class Report(Callback):
    """Says where the run's results go and, at its end, shows its scores."""

    def setup(self, trainer: Trainer, task: LightningModule, stage: str) -> None:
        folder = trainer.log_dir or "no folder"
        if trainer.is_global_zero:
            device = trainer.strategy.root_device.type
            log.info("Running on %d x %s, writing to %s", trainer.world_size, device, folder)

    def teardown(self, trainer: Trainer, task: LightningModule, stage: str) -> None:
        assert isinstance(task, Task)
        if trainer.is_global_zero and task.scores is not None:
            show_scores(task.scores, "test" if stage == "test" else "val")


def show_scores(scores: Scores, stage: str) -> None:
    overall = [f"{stage}/{k} {value:.4f}" for k, value in scores.as_dict().items() if "/" not in k]
    print(f"\n{scores.table()}\n\n{'   '.join(overall)}")
