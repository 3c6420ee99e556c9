"""The options and arguments that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from binsync.cli.terminal import output

if TYPE_CHECKING:
    from binsync.config.model import Config

DEFAULT_FILE = Path("binsync.yaml")
File = Annotated[Path, typer.Option("-c", "--config", metavar="FILE", help="The config file.")]
Lanes = Annotated[
    list[str] | None,
    typer.Option("--lane", metavar="NAME", help="Only this sink, shard or SHARD/SINK; may be repeated."),
]
OneRule = Annotated[str, typer.Argument(metavar="RULE", help="The rule's name.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def load(file: Path) -> "Config":
    from binsync.config.loading import load

    output()
    return load(file)
