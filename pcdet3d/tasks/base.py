"""What training does whatever the task."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
import torch
from lightning import LightningModule
from lightning.pytorch.cli import LRSchedulerCallable, OptimizerCallable
from torch import Tensor, nn
from torchmetrics import Metric

from pcdet3d.errors import InputError
from pcdet3d.inference import ModelCard
from pcdet3d.inference.checkpoint import network_weights, read_checkpoint

log = logging.getLogger(__name__)


class Scores(Protocol):
    """What a task's metric computes."""

    def as_dict(self) -> dict[str, float]: ...

    def table(self) -> str: ...


class Task(LightningModule):
    """Optimises, scores with `metric`, and keeps `card` in its checkpoints."""

    monitor: str  # the score, higher being better, that decides which checkpoint is best
    heads: tuple[str, ...]  # the parts of `network` that depend on the classes
    network: nn.Module

    def __init__(
        self,
        card: ModelCard,
        metric: Metric,
        optimizer: OptimizerCallable,
        lr_scheduler: LRSchedulerCallable | None,
        lr_interval: Literal["epoch", "step"],
        pretrained: str | None,
    ) -> None:
        super().__init__()
        self.card = card
        self.metric = metric
        self.make_optimizer = optimizer
        self.make_lr_scheduler = lr_scheduler
        self.lr_interval = lr_interval
        self.pretrained = pretrained
        self.seed = torch.initial_seed()
        self.scores: Scores | None = None  # of the latest validation or test
        self._resumed_step: int | None = None
        self._resumed_settings: dict[str, Any] = {}

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer([p for p in self.parameters() if p.requires_grad])
        if self.make_lr_scheduler is None:
            return optimizer
        scheduler = self.make_lr_scheduler(optimizer)
        schedule = {"scheduler": scheduler, "interval": self.lr_interval, "monitor": self.monitor}
        return {"optimizer": optimizer, "lr_scheduler": schedule}

    def on_fit_start(self) -> None:
        if self.pretrained is not None and self.trainer.ckpt_path is None:
            self._start_from(Path(self.pretrained).expanduser())

    def load_weights(self, weights: dict[str, Tensor], card: ModelCard, source: Path) -> list[str]:
        """Give the network its first `weights`, and name the layers that those rightly lack."""
        raise NotImplementedError

    def _start_from(self, path: Path) -> None:
        checkpoint = read_checkpoint(path)
        card = ModelCard.read(checkpoint, path)
        if card.task != self.card.task:
            raise InputError(f"{path} is a checkpoint for {card.task}, not for {self.card.task}")
        weights, heads = network_weights(checkpoint), []
        if card.classes != self.card.classes:
            own = self.network.state_dict()
            weights = {key: w for key, w in weights.items() if key.split(".")[0] not in self.heads}
            fresh = {key: w for key, w in own.items() if key.split(".")[0] in self.heads}
            weights, heads = weights | fresh, sorted({key.split(".")[0] for key in fresh})
        new = ", ".join(heads + self.load_weights(weights, card, path)) or "nothing"
        log.info("Starting from %s, with new weights for %s", path, new)
        changed = [f"{k} {v}" for k, v in card.network.items() if self.card.network.get(k) != v]
        if changed:
            log.info("Unlike this run, it was trained with %s", ", ".join(changed))
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if split := checkpoint.get(type(data).__qualname__):  # its rooms are no longer unseen
            data.load_state_dict(split)
        if heads:
            log.info(
                "It has other classes (%s), so all but the heads is kept", ", ".join(card.classes)
            )

    def on_train_start(self) -> None:
        for key, value in self._optimizer_settings().items():
            if (stored := self._resumed_settings.get(key, value)) != value:
                raise InputError(
                    f"a resumed run keeps its optimiser, whose {key} is {stored}, not {value}: "
                    "pass that run's config.yaml as --config"
                )

    def on_fit_end(self) -> None:
        # No error, since a job that is restarted after its last step has succeeded.
        if self.trainer.global_step == self._resumed_step:
            self.print(
                f"The checkpoint's run has ended, at step {self._resumed_step}. "
                "Raise trainer.max_epochs or trainer.max_steps to extend it."
            )

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Dropout and shuffling then differ between processes, and repeat after resuming.
        place = (self.global_rank, self.current_epoch, batch_idx)
        torch.manual_seed(np.random.SeedSequence(self.seed, spawn_key=place).generate_state(1)[0])

    def on_train_batch_end(self, *_: Any) -> None:
        """Have the last step scored: Lightning validates only on its schedule."""
        trainer = self.trainer
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True
        last_epoch = trainer.current_epoch + 1 == trainer.max_epochs
        if trainer.should_stop or (last_epoch and trainer.is_last_batch):
            trainer.should_stop = True
            trainer.check_val_every_n_epoch = 1

    def on_validation_start(self) -> None:
        self._require_finite_weights()

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _log_scores(self, stage: str) -> None:
        scores = self.scores = self.metric.compute()
        self.metric.reset()
        for key, value in scores.as_dict().items():
            # The metric has pooled the counts of all processes, which therefore agree already.
            name = f"{stage}/{key}"
            self.log(name, value, prog_bar=name == self.monitor, reduce_fx="max", sync_dist=True)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._require_finite_weights()
        self.card.write(checkpoint)
        checkpoint["optimizer_settings"] = self._optimizer_settings()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._resumed_step = checkpoint.get("global_step")
        self._resumed_settings = checkpoint.get("optimizer_settings", {})
        stored, own = asdict(ModelCard.read(checkpoint)), asdict(self.card)
        pairs = {key: (stored[key], own[key]) for key in ("task", "classes")}
        pairs |= {key: (value, own["network"].get(key)) for key, value in stored["network"].items()}
        for key, (found, wanted) in pairs.items():
            if found != wanted:
                raise InputError(f"the checkpoint has {key} {found}, but this run has {wanted}")

    def _optimizer_settings(self) -> dict[str, Any]:
        """As the recipe gives them. Resuming replaces the values in use, but not these."""
        return {
            key: list(value) if isinstance(value, tuple) else value
            for optimizer in self.trainer.optimizers
            for key, value in optimizer.defaults.items()
            if key in ("lr", "betas", "momentum", "weight_decay", "eps")
        }

    def _require_finite_weights(self) -> None:
        """Stop before a diverged network is scored, or replaces the last good checkpoint."""
        if not torch.stack([t.isfinite().all() for t in self.state_dict().values()]).all():
            raise InputError(
                f"training has diverged by step {self.global_step}, and nothing of that is saved: "
                "lower model.optimizer.lr"
            )
