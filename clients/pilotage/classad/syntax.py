"""Reads expressions. The parser builds closures as it goes, so no tree is walked and nothing recurses."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from pilotage.classad import functions, operators, strings
from pilotage.classad.expression import MAX_STEPS, Closure, Expression, reference
from pilotage.classad.values import ERROR, UNDEFINED, Value
from pilotage.protocol.text import nearest, quoted

if TYPE_CHECKING:
    from lark import Lark, Token

MAX_LENGTH = 8192
MAX_DEPTH = 100
_STEPS_A_CHARACTER = 30

_GRAMMAR = r"""
?start: any | any "?" start ":" start -> conditional | any "?" ":" start -> default
?any: all ("||" all)*
?all: bit_or ("&&" bit_or)*
!?bit_or: bit_xor | bit_or "|" bit_xor -> binary
!?bit_xor: bit_and | bit_xor "^" bit_and -> binary
!?bit_and: equality | bit_and "&" equality -> binary
!?equality: order | equality ("==" | "!=" | "=?=" | "=!=" | "is"i | "isnt"i) order -> binary
!?order: shift | order ("<" | "<=" | ">" | ">=") shift -> binary
!?shift: sum | shift ("<<" | ">>" | ">>>") sum -> binary
!?sum: product | sum ("+" | "-") product -> binary
!?product: signed | product ("*" | "/" | "%") signed -> binary
!?signed: fallback | ("-" | "+" | "!" | "~") signed -> unary
?fallback: postfix | postfix "?:" signed -> default
?postfix: atom | postfix "[" start "]" -> subscript | postfix "." (NAME | QUOTED_NAME) -> select
?atom: NUMBER -> number | STRING+ -> string | (NAME | QUOTED_NAME) -> name | "(" start ")"
     | NAME "(" (start ("," start)*)? ")" -> call | "{" (start ("," start)*)? "}" -> list

NAME: /[A-Za-z_][A-Za-z0-9_]*/
QUOTED_NAME: /'(?:[^'\\]|\\.)+'/
STRING: /"(?:[^"\\]|\\.)*"/
NUMBER: /(?:(?:0|[1-9][0-9]*|[0-9]*\.[0-9]+)|[0-9]+(?=[eE]))(?:[eE][-+]?[0-9]+)?(?![A-Za-z0-9_.])/
%ignore /[ \t\r\n\f\v]+/
%ignore /\/\/[^\n]*/
%ignore /\/\*(?:[^*]|\*(?!\/))*\*\//
"""
_KEYWORDS = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}
_SCOPES = {"my": "my", "self": "my", "target": "target", "other": "target"}
_ESCAPE = re.compile(r"\\([0-3][0-7]{0,2}|[4-7][0-7]?|.)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_VARIES = object()


class BadExpression(ValueError):
    """`position` counts characters from 0."""

    def __init__(self, cause: str, position: int, text: str = "") -> None:
        near = f", at {quoted(text[position : position + 20])}" if text[position:] else ""
        super().__init__(f"{cause} at column {position + 1}{near}")
        self.cause, self.position = cause, position


class _Term(NamedTuple):
    closure: Closure
    size: int = 1
    depth: int = 1
    reads: frozenset[str] = frozenset()
    constant: Value = _VARIES
    scope: "Token | None" = None  # MY or TARGET, which only a selection may take
    patterns: "tuple[tuple[str, Token], ...]" = ()  # the constant ones, each with the function that takes it


def _constant(value: Value) -> _Term:
    return _Term(lambda my, target, meter: value, constant=value)


def _combined(make: Callable[..., Closure], *parts: _Term) -> _Term:
    for part in parts:
        _refuse_bare_scope(part)
    depth = 1 + max((part.depth for part in parts), default=0)
    if depth > MAX_DEPTH:
        raise BadExpression(f"the expression is nested more than {MAX_DEPTH} deep", 0)
    reads = frozenset[str]().union(*(part.reads for part in parts))
    closure, size = make(*(part.closure for part in parts)), 1 + sum(part.size for part in parts)
    return _Term(closure, size, depth, reads, patterns=tuple(p for part in parts for p in part.patterns))


def _refuse_bare_scope(term: _Term) -> None:
    if term.scope:
        raise BadExpression(f"{term.scope} must be followed by an attribute's name", _at(term.scope))


def _pattern_steps(term: _Term) -> int:
    """All of them share one limit, or a text full of patterns would take seconds to read."""
    steps = 0
    for pattern, function in term.patterns:
        steps += (own := strings.search_steps(pattern, 0))
        if own >= MAX_STEPS:
            raise BadExpression(f"RE2 cannot take the pattern {quoted(pattern)} of {function}", _at(function))
        if steps >= MAX_STEPS:
            raise BadExpression("the patterns are too large together", _at(function))
    return steps


def _at(token: "Token") -> int:
    return token.start_pos or 0


def _attribute_term(scope: str, name: str, token: "Token") -> _Term:
    if name.lower() == "currenttime":
        raise BadExpression("CurrentTime is not supported", _at(token))
    return _Term(reference(scope, name.lower()), reads=frozenset({name.lower()}))


def _unquoted(token: "Token") -> str:
    def character(match: re.Match[str]) -> str:
        return chr(int(match[1], 8)) if match[1][0] in "01234567" else _ESCAPED.get(match[1], match[1])

    text = _ESCAPE.sub(character, token[1:-1]) if token[0] in "'\"" else str(token)
    if "\0" in text:
        raise BadExpression("a string cannot hold a NUL", _at(token))
    return text


class _Builder:
    """Lark calls the method that a rule is named after."""

    def number(self, tokens: "list[Token]") -> _Term:
        [token] = tokens
        if token.isdecimal() and (len(token) > 19 or int(token) >= 2**63):
            raise BadExpression("an integer has more than 64 bits", _at(token))
        return _constant(int(token) if token.isdecimal() else float(token))

    def string(self, tokens: "list[Token]") -> _Term:
        return _constant("".join(map(_unquoted, tokens)))

    def name(self, tokens: "list[Token]") -> _Term:
        [token] = tokens
        if token.lower() in _KEYWORDS:
            return _constant(_KEYWORDS[token.lower()])
        return _attribute_term("", _unquoted(token), token)._replace(
            scope=token if token.lower() in _SCOPES else None
        )

    def select(self, parts: "tuple[_Term, Token]") -> _Term:
        term, token = parts
        if term.scope:
            return _attribute_term(_SCOPES[term.scope.lower()], _unquoted(token), token)
        return self.binary((term, "[", _constant(str(token))))  # nothing else has attributes

    def subscript(self, parts: list[_Term]) -> _Term:
        term, index = parts
        if term.scope and type(index.constant) is str:
            return _attribute_term(_SCOPES[term.scope.lower()], index.constant, term.scope)
        return self.binary((term, "[", index))

    def binary(self, parts: tuple[_Term, str, _Term]) -> _Term:
        left, symbol, right = parts
        return _combined(lambda *operands: operators.binary(symbol.lower(), *operands), left, right)

    def unary(self, parts: tuple[str, _Term]) -> _Term:
        apply = operators.UNARY[parts[0]]
        return _combined(lambda operand: lambda *ads: apply(operand(*ads)), parts[1])

    def all(self, parts: list[_Term]) -> _Term:
        return _combined(lambda *operands: operators.logical(False, [*operands]), *parts)

    def any(self, parts: list[_Term]) -> _Term:
        return _combined(lambda *operands: operators.logical(True, [*operands]), *parts)

    def conditional(self, parts: list[_Term]) -> _Term:
        return _combined(operators.conditional, *parts)

    def default(self, parts: list[_Term]) -> _Term:
        return _combined(operators.default, *parts)

    def call(self, parts: "tuple[Token, *tuple[_Term, ...]]") -> _Term:
        token, *arguments = parts
        name, position = token.lower(), _at(token)
        if name == "ifthenelse":
            return self.conditional(arguments) if len(arguments) == 3 else _constant(ERROR)
        if name in functions.LEFT_OUT:
            raise BadExpression(f"the function {token} is not supported", position)
        if name not in functions.FUNCTIONS:
            hint = nearest(name, [*functions.FUNCTIONS, "ifthenelse"])
            raise BadExpression(f"unknown function {token}{hint}", position)
        term = _combined(lambda *closures: functions.call(name, [*closures]), *arguments)
        if "regexp" in name and arguments and type(pattern := arguments[0].constant) is str:
            return term._replace(patterns=(*term.patterns, (pattern, token)))
        return term

    def list(self, items: list[_Term]) -> _Term:
        if all(item.constant is not _VARIES for item in items):
            nested = _combined(lambda *_: _constant(None).closure, *items)
            return _constant(tuple(item.constant for item in items))._replace(depth=nested.depth)
        return _combined(lambda *closures: functions.list_of([*closures]), *items)


@cache
def _parser() -> "Lark":
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_Builder())


@lru_cache(20_000)
def compiled(text: str) -> Expression:
    """Raises `BadExpression`."""
    from lark import UnexpectedInput, UnexpectedToken

    if len(text) > MAX_LENGTH:
        raise BadExpression(f"the expression is longer than {MAX_LENGTH:,} characters", MAX_LENGTH)
    if stray := _SURROGATE.search(text):
        raise BadExpression("the text is not UTF-8", stray.start())
    try:
        term: _Term = _parser().parse(text)  # type: ignore[assignment]
        _refuse_bare_scope(term)
        steps = _STEPS_A_CHARACTER * len(text) + _pattern_steps(term)
    except BadExpression as error:
        raise BadExpression(error.cause, error.position, text) from None
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise BadExpression("the expression ends too soon", len(text.rstrip())) from None
        position = error.pos_in_stream or 0
        causes = {"[": "nested ads are not supported", "=": "a lone '=' (compare with '==')"}
        raise BadExpression(causes.get(text[position], "syntax error"), position, text) from None
    return Expression(text, term.closure, term.size, term.reads, steps)


@lru_cache(20_000)
def attribute(text: str) -> Value:
    """What to put in an ad for `Name = text`: its value, if that depends on nothing."""
    expression = compiled(text)
    return expression if expression.reads else expression.evaluate({}, {})


def clauses(text: str) -> list[str]:
    """The parts of a valid expression that `&&` joins, which must each hold."""
    tokens = list(_parser().lex(text))
    partners: dict[int, int] = {}  # the position of each bracket that opens, and of the one that closes it
    opened = []
    for at, token in enumerate(tokens):
        if token in ("(", "[", "{"):
            opened.append(at)
        elif token in (")", "]", "}"):
            partners[opened.pop()] = at
    found, pending = [], [(0, len(tokens) - 1)]
    while pending:
        first, last = pending.pop()
        outermost = [first]
        while (at := partners.get(outermost[-1], outermost[-1]) + 1) <= last:
            outermost.append(at)
        cuts = [at for at in outermost if tokens[at] == "&&"]
        if tokens[first] == "(" and partners[first] == last:
            pending.append((first + 1, last - 1))
        elif cuts and not any(tokens[at] in ("||", "?") for at in outermost):
            pending += reversed([(a + 1, b - 1) for a, b in pairwise([first - 1, *cuts, last + 1])])
        else:
            found.append(text[tokens[first].start_pos : tokens[last].end_pos])
    return found
