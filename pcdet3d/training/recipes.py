"""The recipes that ship with the package."""

from collections.abc import Sequence
from pathlib import Path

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
