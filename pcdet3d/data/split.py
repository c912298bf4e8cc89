"""Choosing the held-out rooms."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from pcdet3d.errors import InputError


def match_rooms(names: Sequence[str], patterns: Sequence[str]) -> set[str]:
    """The names that match any of the glob patterns, each of which must match at least one."""
    if not patterns:
        raise InputError(f"val_rooms is empty: name the rooms to hold out, such as {names[0]}")
    matched = set()
    for pattern in patterns:
        matches = [name for name in names if fnmatchcase(name, pattern)]
        if not matches:
            raise InputError(
                f"the pattern '{pattern}' matches none of the {len(names)} rooms, "
                f"which run from {names[0]} to {names[-1]}"
            )
        matched.update(matches)
    return matched
