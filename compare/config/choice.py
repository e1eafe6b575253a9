"""The options that choose among the listed models."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from compare.config.rule import split_commas
from compare.errors import Error
from compare.records.options import Options


@dataclass(frozen=True)
class Choice:
    words: tuple[str, ...] = ()
    include: tuple[re.Pattern[str], ...] = ()
    exclude: tuple[re.Pattern[str], ...] = ()
    shard: int = 1
    shards: int = 1
    only: str | None = None  # a single model's id

    def wants(self, texts: Sequence[str]) -> bool:
        """Whether the filters select a model. `texts` are its name, path, tags and device."""
        has_word = any(word in text.casefold() for word in self.words for text in texts)
        included, excluded = (
            any(pattern.search(text) for pattern in patterns for text in texts)
            for patterns in (self.include, self.exclude)
        )
        return (has_word or not self.words) and (included or not self.include) and not excluded

    def unmatched(self, texts: Sequence[str]) -> tuple[str, ...]:
        """Return the terms of -f and --include that match none of the texts of any model."""
        folded = [text.casefold() for text in texts]
        return (
            *(word for word in self.words if not any(word in text for text in folded)),
            *(each.pattern for each in self.include if not any(map(each.search, texts))),
        )

    def is_own(self, model_id: str) -> bool:
        """Whether a model is in this shard. Only its id decides, so the rest of the list cannot."""
        if self.only:
            return model_id == self.only
        return shard_of(model_id, self.shards) == self.shard


def shard_of(model_id: str, shards: int) -> int:
    return int.from_bytes(hashlib.sha256(model_id.encode()).digest()[:8]) % shards + 1


def make_choice(options: Options) -> Choice:
    shard = options.shard
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", (shard or "1/1").strip())
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise Error(f"--shard {shard}: expected I/N with I from 1 to N, as in 2/4")
    words = tuple(word.casefold() for word in split_commas(options.name_filter))
    patterns = _patterns(options.include, "--include"), _patterns(options.exclude, "--exclude")
    return Choice(words, *patterns, int(match[1]), int(match[2]))


def _patterns(given: Sequence[str], option: str) -> tuple[re.Pattern[str], ...]:
    try:
        return tuple(re.compile(text, re.IGNORECASE) for text in given)
    except re.error as error:
        raise Error(
            f"{option} {error.pattern!s}: is not a regular expression ({error}); correct it"
        ) from None
