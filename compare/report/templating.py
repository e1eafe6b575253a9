"""The templates beside this file. HTML ones escape what they are given."""

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jinja2


def fill(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    from compare.report import text

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("compare.report"),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"printable": text.printable, "literal": ascii}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
