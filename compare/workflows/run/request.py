"""What the user asked for, from the options that the command line and Python share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from compare.config.builds import BuildSource, Config
from compare.config.choice import Choice, make_choice
from compare.config.model_options import model_options
from compare.config.options import read_options
from compare.config.rule import make_rule
from compare.records.jobs import Role
from compare.records.options import Options, Settings
from compare.records.rule import Rule
from compare.store.folder import RunFolder
from compare.store.ownership import layout_of, refuse_foreign_archive


@dataclass(frozen=True)
class RunRequest:
    """A run's checked options, with what follows from them. One build alone is only a ref."""

    builds: dict[Role, BuildSource | Config]
    options: Options
    settings: Settings
    rule: Rule
    model_keys: dict[str, Any]  # the keys that the options give to every model's entry
    choice: Choice
    checks_options: bool = True  # a runtime option that no build knows is refused
    target_shapes: dict[str, Any] = field(default_factory=dict)  # from `--sweep shapes.NAME`

    def with_options(self, **changes: Any) -> "RunRequest":
        return replace(self, options=replace(self.options, **changes))

    def refuse_taken_outputs(self) -> None:
        """Raise Error if the run would overwrite an earlier run, or a file of the user's."""
        options = self.options
        RunFolder.refuse_if_taken(options.output_dir, layout_of(len(self.builds)), options.resume)
        refuse_foreign_archive(options.capture_tarball)


def make_request(builds: Mapping[Role, BuildSource | Config], **given: Any) -> RunRequest:
    options, settings = read_options(given)
    rule, keys = make_rule(settings, options), model_options(options)
    return RunRequest(dict(builds), options, settings, rule, keys, make_choice(options))
