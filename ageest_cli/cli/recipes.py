"""`ageest recipes`."""

from typing import Annotated

import typer

from ageest_cli.streams import printable


def command(
    name: Annotated[str | None, typer.Argument(help="Print this recipe's keys as TOML.")] = None,
    backbones: Annotated[bool, typer.Option("--backbones", help="List the backbones.")] = False,
) -> None:
    """List the built-in recipes, or print one to start your own from.

    Example: ageest recipes accurate > mine.toml
    """
    from ageest_cli.training.recipe import as_toml, read_recipe, recipe_names

    if backbones:
        from ageest_cli.models.backbones import BACKBONES

        print(*BACKBONES, sep="\n")
    elif name:
        print(*map(printable, as_toml(read_recipe(name))), sep="\n")
    else:
        width = max(map(len, recipe_names()))
        for each in recipe_names():
            print(f"{each:{width}}  {read_recipe(each)['description']}")
