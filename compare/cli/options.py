"""What the commands share: grouped help, and the options that records/options.py declares."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from compare.cli import printing
from compare.records.options import GROUPS, RUN, WHAT, Declared, declared

PATH = click.Path(path_type=Path)
Decorator = Callable[[Any], Any]


class Option(click.Option):
    def __init__(self, *arguments: Any, group: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.group = group


class Command(click.Command):
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.no_args_is_help = True
        self.context_settings = {
            "token_normalize_func": lambda token: token.replace("_", "-"),
            "help_option_names": ["-h", "--help"],
            "max_content_width": 100,
        }

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {title: [] for title in GROUPS}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                groups[getattr(parameter, "group", RUN)].append(record)
        for title, records in groups.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=26)

    def invoke(self, ctx: click.Context) -> Any:
        """Apply `-v` and `--color`, and fold `--latency` and `--tput` into `--mode`."""
        if "verbose" in ctx.params:
            printing.begin(ctx, ctx.params.pop("verbose"), ctx.params.pop("color"))
        if "mode" in ctx.params:
            given = ctx.params
            flags = {"latency": given.pop("latency"), "throughput": given.pop("tput")}
            chosen = {name for name, is_given in flags.items() if is_given or name == given["mode"]}
            if len(chosen) > 1:
                raise click.UsageError("Give one of --mode, --latency and --tput.")
            given["mode"] = next(iter(chosen), None)
        return super().invoke(ctx)


def option(group: str, *names: str, **settings: Any) -> Decorator:
    return click.option(*names, cls=Option, group=group, **settings)


def side(name: str, **settings: Any) -> Decorator:
    """Declare --ref or --target, once. Click would silently keep only the last of several."""

    def only(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> str:
        if len(set(given)) > 1:
            raise click.UsageError(f"{name} is given {len(given)} times; give one build.")
        return given[0]

    return option(WHAT, name, required=True, multiple=True, callback=only, **settings)


def output_dir(help: str, **settings: Any) -> Decorator:
    """Declare `-o` for a command in which it means something of its own."""
    return option(RUN, "-o", "--output-dir", type=PATH, metavar="DIR", help=help, **settings)


def of(command: str) -> Decorator:
    """Give a command the options that are declared for it, and those for its display."""

    def apply(function: Any) -> Any:
        for decorator in reversed(list(_options_of(command))):
            function = decorator(function)
        return function

    return apply


def _options_of(command: str) -> Iterator[Decorator]:
    for each in declared(command):
        if each.about.help:
            yield _from_declaration(each)
        if each.keyword == "mode":
            yield option(WHAT, "--latency", is_flag=True, help="Short for --mode latency.")
            yield option(WHAT, "--tput", is_flag=True, help="Short for --mode throughput.")
    yield option(
        RUN,
        "-v",
        "--verbose",
        is_flag=True,
        help="Show the whole report, and the commands that run.",
    )
    yield option(
        RUN,
        "--color",
        type=click.Choice(("auto", "always", "never"), case_sensitive=False),
        default="auto",
        help="auto colours a terminal, unless NO_COLOR is set.",
    )


def _from_declaration(each: Declared) -> Decorator:
    """Make a click option, which is None when it is not given."""
    about, kind, is_repeated = each.about, each.field.type, each.field.default == ()
    while get_args(kind) and get_origin(kind) is not Literal:  # `X | None`, or `tuple[X, ...]`
        kind = get_args(kind)[0]
    types: dict[Any, Any] = {int: int, float: float, Path: PATH}
    choices = get_args(kind) and click.Choice(get_args(kind), case_sensitive=False)
    return option(
        about.group,
        *(about.flags or [f"--{each.keyword.replace('_', '-')}"]),
        each.keyword,
        **({"is_flag": True, "default": None} if kind is bool else {}),
        type=choices or types.get(kind),
        multiple=is_repeated,
        metavar=about.metavar,
        help=f"{about.help}{' Repeatable.' if is_repeated else ''}",
    )


dry_run = option(RUN, "--dry-run", is_flag=True, help="Check and print the plan, and do nothing.")
