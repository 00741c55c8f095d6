"""Take Secrets' values out of text that someone else wrote, such as a container's log."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from urllib.parse import quote, quote_plus

from knative_stack.kube.display import MASK
from knative_stack.kube.objects import Obj

# Text that has this many characters in a row from a value is masked, so a line or a cut-off end of one is too.
_RUN = 8
# A shorter value is masked only as a word of its own, and a shorter part of a value not at all.
_SHORT = 4
# What sets the password in a URL, a header or a config file apart.
_SEPARATORS = re.compile(r"""[\s:=@/"',;&]+""")


def values_of(secret: Obj) -> list[bytes]:
    """Return the values of a Secret as the API server has it."""
    return [base64.b64decode(value) for value in (secret.get("data") or {}).values() if value]


def without_values(text: str, values: Iterable[bytes]) -> str:
    """Return the text with a mask for each value or part of one, as it is or in a common encoding."""
    runs = {text[start : start + _RUN] for start in range(len(text) - _RUN + 1)}
    found: set[str] = set()
    patterns: set[str] = set()
    for value in values:
        for form in _forms(value):
            found |= runs.intersection(form[start : start + _RUN] for start in range(len(form) - _RUN + 1))
            if 0 < len(form) < _RUN:
                patterns.add(re.escape(form) if len(form) >= _SHORT else _as_a_word(form))
        parts = set(_SEPARATORS.split(value.decode(errors="replace")))
        patterns |= {_as_a_word(part) for part in parts if _SHORT <= len(part) < _RUN and part in text}
    spans = [(start, start + _RUN) for start in range(len(text)) if text[start : start + _RUN] in found]
    spans += [match.span() for pattern in patterns for match in re.finditer(pattern, text)]
    hidden = {place for span in spans for place in range(*span)}
    pieces = groupby(range(len(text)), key=hidden.__contains__)
    return "".join(MASK if is_hidden else "".join(text[at] for at in places) for is_hidden, places in pieces)


def _as_a_word(text: str) -> str:
    return rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"


def _forms(value: bytes) -> Iterator[str]:
    """Yield the value as programs print it. A file's last line end is often left off."""
    for raw in {value, value.strip()}:
        text = raw.decode(errors="replace")
        yield from {text, json.dumps(text)[1:-1], repr(raw)[2:-1], quote(raw, safe=""), quote_plus(raw)}
        yield from (raw.hex(), raw.hex().upper(), " ".join(map(str, raw)))
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(raw).decode()
            # Inside a longer text, such as `user:password`, the characters at its ends depend on what is around it.
            for before in range(3):
                first, last = -(-before * 4 // 3), (before + len(raw)) * 4 // 3
                if len(inside := encode(bytes(before) + raw).decode()[first:last]) >= _SHORT:
                    yield inside
