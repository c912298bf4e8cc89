"""What a prediction adds to a file: two fields, and notes that name the classes."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import count

import numpy as np

from pcdet3d.io.scan import Columns

# The format's version, the field, an id, and the class's name as a JSON string.
_NOTE = re.compile(r'pcdet3d/1 (\S+) (-?\d+) (".*")')


@dataclass(frozen=True)
class Labels:
    """A label and a confidence for each point, and the names of the labels."""

    columns: Columns
    classes: Mapping[int, str]

    def renames(self, names: Collection[str]) -> dict[str, str]:
        """New names for those of a file's own fields that are in the way."""
        return {name: _unused(f"{name}_original", names) for name in self.columns if name in names}

    def added_to(self, columns: Mapping[str, np.ndarray]) -> Columns:
        renames = self.renames(columns)
        return {renames.get(name, name): values for name, values in columns.items()} | self.columns

    def notes(self, earlier: Iterable[str], names: Collection[str], start: str = "") -> list[str]:
        """The `earlier` notes of a file with the fields `names`, and a line for each class."""
        prefix, moved = "pcdet3d/1 label ", self.renames(names).get("label", "label_original")
        kept = [note.replace(prefix, f"pcdet3d/1 {moved} ", 1) for note in earlier]
        return kept + [f"{start}{prefix}{i} {json.dumps(name)}" for i, name in self.classes.items()]


def class_names(notes: Iterable[str]) -> dict[int, str] | None:
    """The classes of the field `label`, from what `Labels.notes` wrote."""
    found = filter(None, map(_NOTE.fullmatch, notes))
    return {int(note[2]): json.loads(note[3]) for note in found if note[1] == "label"} or None


def _unused(name: str, taken: Collection[str]) -> str:
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)
