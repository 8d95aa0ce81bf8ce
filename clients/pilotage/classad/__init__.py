"""HTCondor's ClassAd expressions, compiled to closures. docs/matchmaking.md describes the language."""

from pilotage.classad.expression import Ad, Expression, Meter
from pilotage.classad.syntax import BadExpression, attribute, clauses, compiled
from pilotage.classad.values import ERROR, UNDEFINED, Value, from_json, holds, literal

__all__ = [
    "ERROR",
    "UNDEFINED",
    "Ad",
    "BadExpression",
    "Expression",
    "Meter",
    "Value",
    "attribute",
    "clauses",
    "compiled",
    "from_json",
    "holds",
    "literal",
]
