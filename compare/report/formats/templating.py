"""The templates beside this file. HTML ones escape what they are given."""

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jinja2


PACKAGES = ("compare.report", "compare.history", "compare.diagnose.report")  # each has templates/


def fill(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    from compare.report.wording import text

    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each) for each in PACKAGES]),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"printable": text.printable, "literal": ascii}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
