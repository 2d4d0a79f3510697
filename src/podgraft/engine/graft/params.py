"""A graft's `params`: values that a pod or its namespace supplies in an annotation or a label."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from msgspec import Struct

DEFAULT_PATTERN = "[A-Za-z0-9][A-Za-z0-9._-]{0,62}"
PARAM_SOURCES = ("Pod", "Namespace")
MAX_PARAMS = 64
# RE2's time is the size of the value times that of the compiled pattern, so both are limited.
MAX_VALUE_LENGTH = 1024
_MAX_PATTERN_BYTES = 256 << 10


class ParamSources(NamedTuple):
    """The labels and annotations in which params are looked up. None means that they were not seen."""

    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    namespace_labels: Mapping[str, str] | None
    namespace_annotations: Mapping[str, str] | None


class Param(Struct, frozen=True):
    """One entry of `spec.params`."""

    name: str
    # "annotation" or "label"
    field: str
    key: str
    sources: tuple[str, ...]
    default: str | None
    # Gives a match if the whole text fits the pattern.
    fullmatch: Callable[[str], object]

    def supplied(self, held: ParamSources) -> tuple[str, str] | None:
        """The first source that has the key, and the text there."""
        for source in self.sources:
            if (values := self._values(source, held)) and self.key in values:
                return source, as_text(values[self.key])
        return None

    def is_unseen(self, held: ParamSources) -> bool:
        """Whether the lookup reaches a namespace whose labels or annotations are not known."""
        for source in self.sources:
            if (values := self._values(source, held)) is None or self.key in values:
                return values is None
        return False

    def accepts(self, text: str) -> bool:
        return len(text) <= MAX_VALUE_LENGTH and self.fullmatch(text) is not None

    def _values(self, source: str, held: ParamSources) -> Mapping[str, str] | None:
        if source == "Pod":
            return held.labels if self.field == "label" else held.annotations
        return held.namespace_labels if self.field == "label" else held.namespace_annotations


def as_text(value: Any) -> str:
    """A scalar as YAML spells it. A manifest may leave `true` or `5` unquoted."""
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def compile_pattern(pattern: str) -> Callable[[str], object]:
    """A whole-text matcher that runs in linear time. Raises ValueError for what RE2 does not take."""
    if pattern == DEFAULT_PATTERN:
        return re.compile(pattern).fullmatch
    import re2

    options = re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, _MAX_PATTERN_BYTES
    try:
        compiled = re2.compile(pattern.encode(errors="replace"), options)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None
    return lambda text: compiled.fullmatch(text.encode(errors="replace"))
