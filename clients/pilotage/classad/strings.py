"""Functions of strings, of lists written as strings, and of regular expressions."""

import operator
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import dropwhile
from typing import Any

from pilotage.classad import numbers
from pilotage.classad.expression import MAX_STEPS
from pilotage.classad.values import ERROR, UNDEFINED, Special, Value, as_text, lower

_SEPARATORS = " ,"
_REGEXP_MEMORY = 2**18  # RE2 refuses a pattern that needs more
_VERSION_PART = re.compile(rb"[0-9]*")
_WHOLE = re.compile(r"[-+0-9]+")


def on_text(function: Callable[..., Value]) -> Callable[..., Value]:
    """Its arguments are made strings first."""

    def apply(*values: Value) -> Value:
        special = next((value for value in values if type(value) is Special), None)
        return special or function(*map(as_text, values))

    return apply


def on_strings(function: Callable[..., Value], undefined: Value = UNDEFINED) -> Callable[..., Value]:
    """Its arguments must be strings."""

    def apply(*values: Value) -> Value:
        if all(type(value) is str for value in values):
            return function(*values)
        return undefined if UNDEFINED in values and ERROR not in values else ERROR

    return apply


def comparing(order: Callable[[str, str], int]) -> Callable[[Value, Value], Value]:
    def apply(left: Value, right: Value) -> Value:
        if left is UNDEFINED or right is UNDEFINED:
            return UNDEFINED
        return ERROR if left is ERROR or right is ERROR else order(as_text(left), as_text(right))

    return apply


def byte_order(left: str, right: str) -> int:
    pairs = zip(left.encode() + b"\0", right.encode() + b"\0", strict=False)
    return next((mine - theirs for mine, theirs in pairs if mine != theirs), 0)


def version_order(left_text: str, right_text: str) -> int:
    """As text, but with runs of digits compared as numbers. Leading zeros make a number a fraction."""
    left, right = left_text.encode() + b"\0", right_text.encode() + b"\0"
    differ = next(
        (at for at, (mine, theirs) in enumerate(zip(left, right, strict=False)) if mine != theirs), None
    )
    if differ is None:
        return 0
    start = len(left[:differ].rstrip(b"0123456789"))
    mine, theirs = (_VERSION_PART.findall(text, start)[0] for text in (left, right))
    if mine and theirs:
        zeros = [len(run) - max(1, len(run.lstrip(b"0"))) for run in (mine, theirs)]
        if zeros[0] != zeros[1]:
            return zeros[1] - zeros[0]
        if not zeros[0] and len(mine) != len(theirs):
            return len(mine) - len(theirs)
    return left[differ] - right[differ]


def substring(text: Value, offset: Value, *length: Value) -> Value:
    if any(value is UNDEFINED for value in (text, offset, *length)):
        return UNDEFINED
    if type(text) is not str or any(type(value) is not int for value in (offset, *length)):
        return ERROR
    rest = text.encode()[offset:]
    return (rest[: length[0]] if length else rest).decode(errors="replace")


def join(first: Value, *rest: Value) -> Value:
    if not rest:
        first, rest = ("", first) if type(first) is tuple else (first, ())
    elif len(rest) == 1 and type(rest[0]) is tuple:
        rest = rest[0]
    if ERROR in (first, *rest):
        return ERROR
    defined = [as_text(item) for item in rest if item is not UNDEFINED]
    if not defined and (rest or first is UNDEFINED):
        return UNDEFINED
    separator = "" if first is UNDEFINED else as_text(first)
    return (
        ERROR if len(separator) * len(defined) > 2**20 else separator.join(dropwhile(operator.not_, defined))
    )


def split(text: str, separators: str = ", \t\r\n") -> tuple[str, ...]:
    """A separator other than a blank that comes twice leaves an empty item between."""
    items, item, last = [], "", None
    for character in text:
        if character not in separators:
            item += character
            continue
        if item:
            items.append(item)
            item, last = "", None
        if not character.isspace():
            items += [""] * (character == last)
            last = character
    return (*items, item) if item else tuple(items)


def items_of(text: str, separators: str = _SEPARATORS) -> list[str]:
    pieces = text.translate(dict.fromkeys(map(ord, separators), "\0")).split("\0")
    return [item for piece in pieces if (item := piece.strip())]


def of_string_list(*, subset: bool, fold: Callable[[str], str] = str) -> Callable[..., Value]:
    """For membership and subsets, where one undefined argument counts as empty."""

    def apply(first: Value, second: Value, separators: Value = UNDEFINED) -> Value:
        if any(type(value) is not str and value is not UNDEFINED for value in (first, second, separators)):
            return ERROR
        if first is UNDEFINED and second is UNDEFINED:
            return UNDEFINED

        def items(text: str) -> set[str]:
            return set(map(fold, items_of(text, _SEPARATORS if separators is UNDEFINED else separators)))

        first, second = ("" if value is UNDEFINED else value for value in (first, second))
        if subset:
            return not first or set() < items(first) <= items(second)
        return fold(first) in items(second)

    return apply


def intersect(left: str, right: str, separators: str = _SEPARATORS) -> bool:
    separators = separators or _SEPARATORS
    return not set(items_of(left, separators)).isdisjoint(items_of(right, separators))


def of_numbers(combine: Callable[[list[float]], float], empty: Value) -> Callable[..., Value]:
    def apply(text: str, separators: str = _SEPARATORS) -> Value:
        items = items_of(text, separators)
        if ERROR in (values := list(map(numbers.leading_real, items))):
            return ERROR
        if not values:
            return empty
        return numbers.integer(combine(values)) if all(map(_WHOLE.fullmatch, items)) else combine(values)

    return on_strings(apply, undefined=ERROR)


def regexp(pattern: str, text: str, options: str = "") -> Value:
    return any_matches(pattern, [text], options)


def regexp_member(pattern: Value, items: Value, options: Value = "") -> Value:
    if ERROR in (pattern, items, options):
        return ERROR
    if UNDEFINED in (pattern, items, options):
        return UNDEFINED
    if (type(pattern), type(items), type(options)) != (str, tuple, str):
        return ERROR
    result: Value = False
    for item in items:
        if item is UNDEFINED:
            result = UNDEFINED
        elif found := regexp(pattern, item, options) if type(item) is str else ERROR:
            return found
    return result


def regexp_item(pattern: str, text: str, separators: str = _SEPARATORS, options: str = "") -> Value:
    return any_matches(pattern, items, options) if (items := items_of(text, separators)) else UNDEFINED


def any_matches(pattern: str, texts: Iterable[str], options: str) -> Value:
    matcher = regexp_of(pattern, options)
    return ERROR if matcher is None else any(matcher.search(text) is not None for text in texts)


def search_steps(pattern: str, text_weight: int) -> int:
    """The most that compiling and searching take. Unicode classes are slow to read, whatever is left."""
    reading = 20 + len(pattern) + len(pattern) ** 2 // 256 + 500 * pattern.lower().count("\\p")
    if reading > MAX_STEPS or not (matcher := regexp_of(pattern, "")):
        return MAX_STEPS
    size: int = matcher.programsize
    return reading + size + (size + 64) * text_weight // 8


@lru_cache(256)
def regexp_of(pattern: str, options: str) -> Any:
    """RE2 takes time in step with the text, whatever the pattern. `None` if it refuses this one."""
    import re2

    settings = re2.Options()
    settings.max_mem, settings.log_errors, settings.never_capture = _REGEXP_MEMORY, False, True
    flags = "".join(flag for flag in "ims" if flag in lower(options))
    try:
        return re2.compile(f"(?{flags}){pattern}" if flags else pattern, settings)
    except re2.error:
        return None
