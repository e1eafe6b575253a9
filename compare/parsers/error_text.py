"""Extracts the cause from a runtime's error, without source locations and C++ signatures."""

import re

WRAPPERS = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|Exception during (?:initialization|loading): "
    r"|Load model from .*? failed: ?"
    r"|terminate called after throwing an instance of '[^']*' what\(\): "
    r"|Exception from \S+:\d+: "
    r"|Check '.*?' failed at \S+:\d+: (?=\S)"
    r"|FrontEnd API failed with \w+: "
    r"|The following operation failed in the TorchScript interpreter.*RuntimeError: "
    r"|\S+\.c:\d+: (?=[A-Z_]+;)"
    r"| (?:Exception raised from|Stacktrace:) .*"
)
NODES = re.compile(
    r"Non-zero status code returned while running (?P<op>\S+) node\. Name:'(?P<name>.*?)' "
    r"Status Message: "
    r"|While validating node '.*?' with friendly_name '(?P<friendly>.*?)': "
)
# ONNX Runtime prints the function after a source location: its full signature after a POSIX path,
# and otherwise only its name.
PLACE = re.compile(r"(?:[A-Z]:)?[^\s:]+\.(?:cc|cpp|cu|cuh|h|hpp):\d+ ")
CONDITION = re.compile(r"[^.]{0,300}?(?:\.\S[^.]{0,300}?){0,20}? was false\. (?=\S)")
QUALIFIERS = re.compile(r"(const|mutable|noexcept)(::.*)?|\[(with )?\w+ = .*")
MAX_RETURN_TYPE_LENGTH = 6  # words
MAX_LENGTH = 20_000  # characters; the rest of a message is ignored


def cause_of(message: str) -> str:
    """Return the message on one line, with the cause first. Unrecognised text is kept."""
    whole = " ".join(re.sub(r"\x1b\[[\d;]*m", "", message[:MAX_LENGTH]).split())
    is_ort = "onnxruntime" in whole.lower()
    text = WRAPPERS.sub("", whole)
    nodes = [
        f"{m['op'] or ''} node '{m['name'] or m['friendly'] or ''}'" for m in NODES.finditer(text)
    ]
    text = NODES.sub("", text)
    while is_ort and (place := PLACE.search(text)):
        rest = _after_function(text[place.end() :], has_signature="/" in place[0])
        condition = CONDITION.match(rest)
        text = text[: place.start()] + rest[condition.end() if condition else 0 :]
    if not text.strip():
        return whole
    return f"{text.strip()} (in the {nodes[-1].strip()})" if nodes else text.strip()


def _after_function(text: str, has_signature: bool) -> str:
    words = _words(text)
    calls = (at for at, word in enumerate(words[:MAX_RETURN_TYPE_LENGTH]) if _has_parameters(word))
    end = 1 + next(calls, -1) if has_signature else 1
    while end < len(words) and QUALIFIERS.fullmatch(words[end]):
        end += 1
    return " ".join(words[end:])


def _words(text: str) -> list[str]:
    """Split at the spaces that are outside all brackets."""
    words, depth = list[str](), 0
    for part in text.split(" "):
        if depth > 0:
            words[-1] += f" {part}"
        else:
            words.append(part)
        bare = re.sub(r"operator[<>=]+|->", "", part)
        depth = max(0, depth + sum(map(bare.count, "(<[")) - sum(map(bare.count, ")>]")))
    return words


def _has_parameters(word: str) -> bool:
    """Whether the word has parentheses outside its template arguments."""
    while (bare := re.sub(r"<[^<>]*>", "", word)) != word:
        word = bare
    return "(" in word
