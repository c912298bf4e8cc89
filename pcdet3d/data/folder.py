"""Lightning data modules for a folder of the user's own scans."""

import hashlib
import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pcdet3d.data import cache
from pcdet3d.data.base import SplitDataModule
from pcdet3d.data.detection import SceneDataModule
from pcdet3d.data.folder_readers import BoxReader, LabelReader
from pcdet3d.data.frame import Frame, Units
from pcdet3d.data.rooms import RoomSource
from pcdet3d.data.scenes import SceneSource
from pcdet3d.data.segmentation import RoomDataModule
from pcdet3d.errors import InputError
from pcdet3d.io import SCAN_SUFFIXES
from pcdet3d.io.boxes import Axis

log = logging.getLogger(__name__)

_HELD_OUT_SHARE = 0.2


class _Folder(SplitDataModule):
    """Scans below `root`, each named by its path from there without the suffix."""

    root: Path
    reader: LabelReader | BoxReader

    @cached_property
    def held_out_names(self) -> set[str]:
        if self.val_rooms is not None:
            return super().held_out_names
        if len(self.sources) < 2:
            raise InputError(f"{self.root} holds one scan: it takes a second to validate on")
        # By a hash, so that adding scans moves few of the others to the other side.
        names = sorted((source.name for source in self.sources), key=_digest)
        return set(names[: math.ceil(_HELD_OUT_SHARE * len(names))])

    def prepare_data(self) -> None:
        super().prepare_data()
        if self.val_rooms is None:
            chosen = ", ".join(sorted(self.held_out_names))
            log.info("Held out, since data.val_rooms is not set: %s", chosen)

    def job(self, source: Any) -> cache.Job:
        job = super().job(source)
        return replace(job, settings={**job.settings, **asdict(self.reader)})

    def scans(self) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for path in sorted(self.root.rglob("*")):
            place = path.relative_to(self.root)
            is_hidden = any(part.startswith(".") for part in place.parts)
            if path.suffix.lower() in SCAN_SUFFIXES and not is_hidden and not path.is_dir():
                twin = found.setdefault(place.with_suffix("").as_posix(), path)
                if twin != path:
                    raise InputError(f"{twin} and {path.name} have one name: keep one of them")
        if not found:
            raise InputError(
                f"no scans ({', '.join(SCAN_SUFFIXES)}) in {self.root.absolute()}: "
                "name their folder with --data.root"
            )
        return found


class LabelledScans(_Folder, RoomDataModule):
    """A folder of scans with a label for each point, in any format that `predict` reads.

    Args:
        root: The folder, with any subfolders. It is only read.
        classes: The name of each label id, or a list of names for the ids from 0 on. Ids that
            share a name are one class, which is predicted as the first of them.
        ignore_ids: Ids that count neither in the loss nor in the scores, as -1 never does.
        label_field: The field or column that holds the ids, or the names.
        units: Of the coordinates. By default metres.
        up: The axis that points up.
        val_rooms: Glob patterns for the scans to hold out, without suffix. By default a fifth.
    """

    def __init__(
        self,
        root: str | Path,
        classes: dict[int, str] | list[str],
        ignore_ids: Sequence[int] = (),
        label_field: str = "label",
        units: Units | None = None,
        up: Axis = "z",
        val_rooms: list[str] | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(val_rooms=val_rooms, **kwargs)
        self.root = Path(root).expanduser()
        names = dict(classes) if isinstance(classes, dict) else dict(enumerate(classes))
        self.classes = list(dict.fromkeys(names.values()))
        if len(self.classes) < 2:
            raise InputError("data.classes needs two classes or more, such as {1: floor, 4: wall}")
        for id_ in names:
            if id_ in (-1, *ignore_ids) or abs(id_) >= 2**31:
                cause = "needs more than 32 bits" if abs(id_) >= 2**31 else "is ignored"
                raise InputError(f"data.classes has the id {id_}, which {cause}")
        self.label_ids = [next(i for i in names if names[i] == name) for name in self.classes]
        self.reader = LabelReader(Frame(units, up), names, list(ignore_ids), label_field)

    def find_rooms(self) -> list[RoomSource]:
        assert isinstance(self.reader, LabelReader)
        return [
            RoomSource(name, [path], partial(self.reader.read, path))
            for name, path in self.scans().items()
        ]


class BoxedScans(_Folder, SceneDataModule):
    """A folder of scans, each with a box file beside it as `predict` writes them: `<stem>.json`.

    Args:
        root: The folder, with any subfolders. It is only read.
        classes: The class names.
        ignore_classes: The names of boxes to leave out.
        units: Of the coordinates and the boxes. By default metres.
        up: The axis that points up.
        val_rooms: Glob patterns for the scans to hold out, without suffix. By default a fifth.
    """

    def __init__(
        self,
        root: str | Path,
        classes: list[str],
        ignore_classes: Sequence[str] = (),
        units: Units | None = None,
        up: Axis = "z",
        val_rooms: list[str] | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(val_rooms=val_rooms, **kwargs)
        self.root = Path(root).expanduser()
        self.classes = list(classes)
        if not classes or len({*classes, *ignore_classes}) < len(classes) + len(ignore_classes):
            raise InputError("data.classes needs one name or more, none repeated and none ignored")
        self.reader = BoxReader(Frame(units, up), self.classes, list(ignore_classes))

    def find_rooms(self) -> list[SceneSource]:
        assert isinstance(self.reader, BoxReader)
        pairs = {name: [path, path.with_suffix(".json")] for name, path in self.scans().items()}
        for scan, boxes in pairs.values():
            if not boxes.is_file():
                raise InputError(
                    f'{scan} has no {boxes.name} beside it. An empty room needs {{"boxes": []}}'
                )
        return [
            SceneSource(name, files, partial(self.reader.read, *files))
            for name, files in pairs.items()
        ]


def _digest(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="replace")).digest()
