"""`fit`, `validate` and `test`."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from lightning import LightningDataModule, LightningModule, Trainer
from lightning.pytorch.cli import ArgsType, LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from omegaconf.errors import OmegaConfBaseException

from pcdet3d.errors import InputError
from pcdet3d.inference.checkpoint import ModelCard, read_checkpoint
from pcdet3d.training.recipes import resolve_recipes, settings_in_recipes
from pcdet3d.training.run_folder import LastAndBest, Report, RunLogger

_FROM_DATA = ("classes", "label_ids", "cell_size", "num_points", "use_color", "use_height")
# Advice that does not apply here, and what only Lightning's authors can act on.
_NEEDLESS_WARNINGS = (
    "LightningCLI's args parameter",
    "The '.*_dataloader' does not have many workers",
    "The number of training batches .* is smaller than the logging interval",
    "`isinstance.treespec, LeafSpec.` is deprecated",
)
_PARSER_CHATTER = (
    "Does not validate against",
    "Errors:",
    "Expected a <class 'NoneType'>",
    "Given value",
    "Subtypes:",
)


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        """Leave out the usage text, which is a page long."""
        raise InputError(_one_line(message)) from ex


class Command(LightningCLI):
    """Runs `args`: a subcommand, recipes and overrides."""

    foreign_checkpoint: dict[str, Any] | None = None

    def __init__(self, args: Sequence[str]) -> None:
        for name in ("lightning.pytorch", "lightning.fabric"):
            logging.getLogger(name).setLevel(logging.WARNING)
        for message in _NEEDLESS_WARNINGS:
            warnings.filterwarnings("ignore", message)
        warnings.filterwarnings("ignore", category=DeprecationWarning, module="lightning")
        self.flags = {arg.partition("=")[0].replace(".init_args", "") for arg in args}
        self.arguments = resolve_recipes(args)
        super().__init__(
            LightningModule,
            LightningDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            args=self.arguments,
            parser_class=_Parser,
            parser_kwargs={"parser_mode": "omegaconf"},
            seed_everything_default=0,
            trainer_defaults={
                "default_root_dir": "runs",
                "devices": 1,
                "enable_model_summary": False,
                "log_every_n_steps": 10,
                "num_sanity_val_steps": 0,
            },
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        return {
            name: skipped | {"verbose", "weights_only"}
            for name, skipped in LightningCLI.subcommands().items()
            if name != "predict"
        }

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for name in _FROM_DATA:
            parser.link_arguments(f"data.{name}", f"model.init_args.{name}", apply_on="instantiate")

    def parse_arguments(self, parser: LightningArgumentParser, args: ArgsType) -> None:
        try:
            super().parse_arguments(parser, args)
        except OmegaConfBaseException as error:
            raise InputError(_one_line(str(error))) from error

    def _parse_ckpt_path(self) -> None:
        """A checkpoint's network, preprocessing and split override the recipe, not the flags."""
        config = self.config[self.config.subcommand]
        if config.ckpt_path is None:
            if pretrained := config.get("model.init_args.pretrained"):
                # What neither a recipe nor a flag sets follows the network that is fine-tuned.
                card = ModelCard.read(read_checkpoint(Path(pretrained).expanduser()), pretrained)
                stated = self.flags | settings_in_recipes(self.arguments)
                _adopt(config, card.network, card.preprocessing, stated)
            return
        checkpoint = read_checkpoint(Path(config.ckpt_path))
        card = ModelCard.read(checkpoint, config.ckpt_path)
        if "epoch" not in checkpoint:  # 3DETR's, which Lightning cannot open
            if self.config.subcommand == "fit":
                raise InputError(
                    f"{config.ckpt_path} is no run to resume: start from it with --model.pretrained"
                )
            self.foreign_checkpoint = checkpoint
        # With the recipe's val_rooms, another fold's model would be scored on its training rooms.
        split = checkpoint.get(config.data.class_path.rpartition(".")[2])
        data = card.preprocessing | ({"val_rooms": split["val_rooms"]} if split else {})
        _adopt(config, card.network, data, self.flags)

    def instantiate_classes(self) -> None:
        try:
            super().instantiate_classes()
        except (ValueError, MisconfigurationException) as error:  # a constructor refused a setting
            raise InputError(_one_line(str(error))) from error

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        config = self._get(self.config_init, "trainer")
        if config.sync_batchnorm:
            raise InputError("trainer.sync_batchnorm is not supported: statistics are per process")
        if str(config.precision).endswith("16-true"):
            raise InputError(f"{config.precision} is too coarse for coordinates: use bf16-mixed")
        callbacks = [*_as_list(config.callbacks), Report()]
        if config.enable_checkpointing is not False:
            callbacks.append(LastAndBest())
        loggers = [logger for logger in _as_list(config.logger) if isinstance(logger, Logger)]
        run_logger = RunLogger(Path(config.default_root_dir or ".").expanduser())
        return super().instantiate_trainer(
            callbacks=callbacks, logger=[run_logger, *loggers], **kwargs
        )

    def fit(self, **kwargs: Any) -> None:
        self.trainer.fit(**kwargs, weights_only=True)

    def validate(self, **kwargs: Any) -> None:
        self.trainer.validate(**self._trained(kwargs), verbose=False, weights_only=True)

    def test(self, **kwargs: Any) -> None:
        self.trainer.test(**self._trained(kwargs), verbose=False, weights_only=True)

    def _trained(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        if kwargs["ckpt_path"] is None:
            raise InputError(f"{self.subcommand} needs trained weights: name them with --ckpt_path")
        if self.foreign_checkpoint is None:
            return kwargs
        self.model.on_load_checkpoint(self.foreign_checkpoint)
        self.model.load_state_dict(self.foreign_checkpoint["state_dict"])
        return kwargs | {"ckpt_path": None}


def _adopt(config: Any, model: dict[str, Any], data: dict[str, Any], kept: set[str]) -> None:
    """Put a checkpoint's settings into `config`, but for the flags in `kept`."""
    for group, settings in (("model", model), ("data", data)):
        for name, value in settings.items():
            if name in config[group].init_args and f"--{group}.{name}" not in kept:
                config[group].init_args[name] = value


def _one_line(message: str) -> str:
    """The parser's nested report, without its account of the types that it tried."""
    lines = (line.strip(" -") for line in message.splitlines())
    return " ".join(line for line in lines if not line.startswith(_PARSER_CHATTER))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
