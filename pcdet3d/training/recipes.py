"""The recipes that ship with the package."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import yaml

from pcdet3d.errors import InputError

RECIPES = Path(__file__).parents[1] / "recipes"
_CONFIG_FLAGS = ("-c", "--config")


def resolve_recipes(args: Sequence[str]) -> list[str]:
    """Replace each `--config NAME` that is no file by the path of the recipe of that name."""
    resolved: list[str] = []
    for arg in args:
        flag, equals, value = arg.partition("=")
        if resolved and resolved[-1] in _CONFIG_FLAGS:
            resolved.append(_resolve(arg))
        elif flag in _CONFIG_FLAGS and equals:
            resolved += [flag, _resolve(value)]
        else:
            resolved.append(arg)
    return resolved


def settings_in_recipes(args: Sequence[str]) -> set[str]:
    """The model and data settings in the recipes of resolved `args`, as flags: `--data.root`."""
    paths = [Path(value) for flag, value in pairwise(args) if flag in _CONFIG_FLAGS]
    recipes = [yaml.safe_load(path.read_bytes()) or {} for path in paths]
    return {
        f"--{group}.{name}"
        for recipe in recipes
        for group in ("model", "data")
        if isinstance(section := recipe.get(group), dict)
        for name in section.get("init_args", section)
    }


def _resolve(config: str) -> str:
    path = Path(config).expanduser()
    if path.exists() and not path.is_dir():
        return str(path)
    shipped = {recipe.stem: str(recipe) for recipe in sorted(RECIPES.glob("*.yaml"))}
    name = config.removeprefix("recipes/").removesuffix(".yaml")
    if name not in shipped:
        raise InputError(
            f"--config {config} is no file, nor one of the recipes {', '.join(shipped)}"
        )
    return shipped[name]
