"""Three-valued logic: True, False and None."""

import operator

from binsync.mapping.expressions.conversions import as_truth
from binsync.mapping.expressions.terms import BOOLEAN, Term, computed, strict
from binsync.model.collation import Dialect
from binsync.model.values import Row


def all_of(dialect: Dialect, *terms: Term) -> Term:
    return _until(False, terms)


def any_of(dialect: Dialect, *terms: Term) -> Term:
    return _until(True, terms)


def _until(decisive: bool, terms: tuple[Term, ...]) -> Term:
    truths = [as_truth(term) for term in terms]
    tests, otherwise = [truth.run for truth in truths], not decisive

    def run(row: Row) -> object:
        result: bool | None = otherwise
        for test in tests:
            truth = test(row)
            if truth is decisive:
                return decisive
            if truth is None:
                result = None
        return result

    return computed(run, terms, BOOLEAN, any(truth.nullable for truth in truths))


def odd_of(dialect: Dialect, *terms: Term) -> Term:
    return strict(lambda *truths: sum(truths) % 2 == 1, [as_truth(term) for term in terms], BOOLEAN)


def negation(dialect: Dialect, term: Term) -> Term:
    return strict(operator.not_, [as_truth(term)], BOOLEAN)


def is_null(dialect: Dialect, term: Term) -> Term:
    run = term.run
    return computed(lambda row: run(row) is None, [term], BOOLEAN, nullable=False)


def has_truth(truth: bool, dialect: Dialect, term: Term) -> Term:
    run = as_truth(term).run
    return computed(lambda row: run(row) is truth, [term], BOOLEAN, nullable=False)
