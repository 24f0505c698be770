"""Choosing what to ask the compiled program about the terms that the audit could not account for."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubted
from stancompare.audit.likelihood.asking import Answers, Ask, AskedLikelihood, log_totals, with_steps
from stancompare.audit.likelihood.record import Likelihood, LikelihoodRows, observed_cells
from stancompare.audit.likelihood.totals import are_zero
from stancompare.audit.roles import TermRoles
from stancompare.findings import Code, finding
from stancompare.language import syntax as s
from stancompare.language.flatten import Flat
from stancompare.language.rows import RowProgram
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.graph import Loop, Variable, carries, reads, scope_operands, walk
from stancompare.symbolic.names import named
from stancompare.symbolic.ordering import Dependency
from stancompare.symbolic.terms import whole_term
from stancompare.symbolic.trace import Effect, Trace
from stancompare.symbolic.views import Environment, View

OPEN = {Code.NOT_FOLLOWED, Code.UNKNOWN_TERM, Code.MIXTURE, Code.BRANCHES, Code.SELECTED_BY_OUTCOME, Code.CIRCULAR}
"""The doubts that leave a likelihood's total open. The others say that it is not 1, or that a role is ambiguous."""


@dataclass(frozen=True)
class Question:
    """Do some of these statements add up to 1 over one of these variables?"""

    plan: RowProgram
    effects: list[Effect]
    inputs: list[Variable]
    attempts: list[tuple[list[Variable], list[Effect]]]
    guessed: bool
    """Whether the program does not say which variable is the outcome."""


@dataclass(frozen=True)
class Answered:
    """Statements that the compiled program has shown to be a normalised likelihood."""

    effects: list[Effect]
    asked: AskedLikelihood

    @property
    def variables(self) -> list[Variable]:
        return list(self.asked.variables)

    def add_to(self, likelihood: Likelihood) -> None:
        env, place = likelihood.env, self.effects[0].place
        ids = np.unique(np.concatenate([self.asked.ids[step.rows][:, step.cells].ravel() for step in self.asked.steps]))
        first_in_row = np.zeros(env.cell_count, np.int64)
        first_in_row[self.asked.ids] = np.where(np.isin(self.asked.ids, ids), self.asked.ids, ids.max()).min(1)[:, None]
        covered = []
        for variable, mask in env.variable_of(ids):
            cells = observed_cells(place, ids[mask], "count" if variable.type.base == "int" else "real")
            covered.append(replace(cells, unit=first_in_row[ids[mask]]))
        if (step := self.asked.steps[0]).totalled:
            ids = self.asked.ids[step.rows, step.cells[-1]]
            covered = [replace(observed_cells(place, ids, "count", self.asked.observed(step)[:, 0]), derived=True)]
        elif step.given_total:
            covered = [replace(one, measure="counts", detail=one.unit - env.offsets[variable]) for one in covered]
        likelihood.claims += covered
        for effect in self.effects:
            others = _read_by(effect).difference(self.variables)
            likelihood.needs += [Dependency(ids, View(env, variable, len(ids)), place) for variable in others]
            unsplit = Unknown("a likelihood that only the compiled program can evaluate")
            term = replace(whole_term(env.view(effect.value), effect.place), counted_by=others, trouble=unsplit)
            likelihood.shares.append(LikelihoodRows(term, np.zeros(1, int), ids[:1], np.ones(1)))
        likelihood.asked.append(self.asked)


def _read_by(effect: Effect) -> frozenset[Variable]:
    return reads(effect.value).union(*map(reads, scope_operands(effect.scope)))


def questions(roles: TermRoles, flat: Flat, traced: Trace, outcome: frozenset[str]) -> list[Question]:
    """Give one question for each shape of variable that may be the outcome of a doubted statement."""
    open_doubts = [doubt for doubt in roles.doubts if doubt.finding.code in OPEN]
    terms = [term for doubt in open_doubts for term in doubt.terms]
    if any(not doubt.terms for doubt in open_doubts) and not roles.is_joint_density:
        terms += [share.term for share in roles.likelihood.shares]
    doubted = {term.effect for term in terms}
    priors = {term.effect for term in (*(stated.term for stated in roles.stated), *roles.prior_mixtures)}
    effects = [effect for effect in traced.increments if effect not in priors and _can_be_copied(effect)]
    read = frozenset[Variable]().union(*(_read_by(effect) for effect in effects if effect in doubted))
    data = [variable for variable in traced.variables if variable in read and _rows_of(variable)]
    variates = roles.observed.union(*(carries(effect_variate) for effect_variate in _variates(effects, doubted)))
    stated = [variable for variable in data if (variable.name in outcome if outcome else variable in variates)]
    # A prior's density also integrates to 1 over its mean, so real data are a guess only if nothing else is modelled.
    guesses = [v for v in data if v.type.base == "int" or (v.type.rank == 1 and not roles.likelihood.shares)]
    shapes: dict[tuple[str, str | None], list[Variable]] = {}
    for variable in stated or ([] if outcome else guesses):
        last = variable.declared.sized.dims[-1]
        columns = last.name if variable.type.rank > 1 and isinstance(last, Variable) else None
        rows = _rows_of(variable) or ""
        shapes.setdefault((rows, None if columns == rows else columns), []).append(variable)

    asked = []
    for (rows, columns), candidates in shapes.items():
        choices = [v for v in data if _rows_of(v) == rows and _is_binary(v, roles) and v not in candidates]
        choices = choices if any(variable.type.base != "int" for variable in candidates) else []
        attempts = [
            ([variable, *beside], statements)
            for variable in candidates
            for beside in [[], *([choice] for choice in choices if variable.type.base != "int")]
            for statements in _statements_of(variable, effects, doubted, roles)
        ]
        used = [effect for effect in effects if any(effect in statements for _, statements in attempts)]
        inputs = candidates + choices
        plan = RowProgram(
            flat, [effect.statement for effect in used if effect.statement], [v.name for v in inputs], rows, columns
        )
        asked.append(Question(plan, used, inputs, attempts, guessed=not stated and len(candidates) > 1))
    return [question for question in asked if question.attempts]


def _can_be_copied(effect: Effect) -> bool:
    return not effect.jacobian and getattr(effect.value, "name", "") != "T[]"


def _rows_of(variable: Variable) -> str | None:
    """Name the data variable that gives the number of a variable's rows, if there is one."""
    dims = variable.declared.sized.dims
    plain = dims and variable.type.plain and not variable.parameter
    return dims[0].name if plain and isinstance(dims[0], Variable) else None


def _is_binary(variable: Variable, roles: TermRoles) -> bool:
    """Tell whether a variable could be a choice that is observed with a response time, as in a diffusion model."""
    values = roles.likelihood.env.data[variable.name]
    return variable.type == s.Type("int", 1) and bool(np.isin(values, (0, 1)).all())


def _variates(effects: list[Effect], doubted: set[Effect | None]) -> Iterator[s.Expr]:
    """Give the first arguments of the user's own density functions in the doubted statements."""
    for node in walk(effect.value for effect in effects if effect in doubted):
        if (origin := getattr(node, "origin", None)) and origin.variate is not None:
            yield origin.variate
        elif isinstance(node, s.Call) and node.name.endswith(("_lpdf", "_lpmf")):
            yield node.args[0]


def _statements_of(
    variable: Variable, effects: list[Effect], doubted: set[Effect | None], roles: TermRoles
) -> list[list[Effect]]:
    """Give the statements that read a variable, and then those together with the ones that may complete them."""
    env = roles.likelihood.env
    shares = roles.likelihood.shares
    of_others = {share.term.effect for share in shares if variable not in dict(env.variable_of(share.unit))} - doubted
    reading = [effect for effect in effects if variable in _read_by(effect) and effect not in of_others]
    loops = {frame for effect in reading for frame in effect.scope if isinstance(frame, Loop)}
    rows = variable.declared.sized.dims[0]
    wider = [
        effect
        for effect in effects
        if effect in reading
        or (effect not in of_others and (not loops.isdisjoint(effect.scope) or rows in reads(effect.value)))
    ]
    if not reading:
        return []
    return [reading] if wider == reading else [reading, wider]


@np.errstate(invalid="ignore")  # rows that Stan rejects are infinite or NaN
def answers(asked: list[Question], roles: TermRoles, ask: Ask) -> tuple[list[Answered], list[Doubted]]:
    """Give the likelihoods that add up to 1, and doubts about those that add up to another constant."""
    passed: list[Answered] = []
    wrong_totals: list[Doubted] = []
    for question in asked:
        with suppress(Unknown):  # Stan cannot compile or run the question, so the doubts stand
            normalised, wrong = _answer(question, roles.likelihood.env, ask(question.plan))
            passed, wrong_totals = passed + normalised, wrong_totals + wrong
    effects = [effect for part in passed for effect in part.effects]
    if len(set(effects)) < len(effects):
        return [], []  # a statement adds up to 1 over either of two variables, and --outcome must choose
    return passed, [] if passed else wrong_totals


def _answer(question: Question, env: Environment, answers: Answers) -> tuple[list[Answered], list[Doubted]]:
    columns = int(env.data[question.plan.columns]) if question.plan.columns else 1
    passed: dict[Variable, Answered] = {}
    wrong_total: list[Doubted] = []
    for variables, effects in question.attempts:
        chosen = np.array([effect in effects for effect in question.effects], float)
        likelihood = AskedLikelihood(answers, env, question.inputs, variables, chosen, columns)
        for asked in () if variables[0] in passed else with_steps(likelihood):
            logs = log_totals(asked, asked.points, short_is_unsure=asked.support is None)
            if logs is not None and all(map(are_zero, logs)):
                passed[variables[0]] = Answered(effects, asked)
                break
            if logs is not None and not question.guessed and len(variables) == 1:
                wrong_total.append(_wrong_total(asked, effects, logs))
    return list(passed.values()), wrong_total[-1:]


def _wrong_total(asked: AskedLikelihood, effects: list[Effect], logs: list[Array]) -> Doubted:
    """Say what the likelihood adds up to, with the line that divides it by that."""
    by_row = np.zeros(len(asked.values))
    for step, step_logs in list(zip(asked.steps, logs, strict=True))[: len(logs) if asked.independent else 1]:
        by_row[step.rows] += step_logs
    last = effects[-1]
    in_loop = any(isinstance(frame, Loop) for frame in last.scope)
    log_total = float(by_row[0] if in_loop else by_row.sum())
    total = np.exp(min(log_total, 700))
    whole_number = total < 1e4 and abs(total - round(total)) < 1e-4 * total
    message = (
        f"This likelihood adds up to {f'{total:.6g}' if abs(log_total) < 20 else f'exp({log_total:.6g})'} over the "
        f"possible values of {'each row of ' if in_loop else ''}{named(asked.variables)}, and not to 1, whatever the "
        "parameters are. It lacks a constant, such as the initial probabilities of a forward algorithm."
    )
    instead = None
    if re.match(r"target\b", last.place.text) and not (in_loop and np.ptp(by_row) > 1e-5):
        constant = f"log({round(total)})" if whole_number else f"({log_total:.8g})"
        instead = f"{last.place.text.removesuffix(';')} - {constant};"
    return Doubted(finding(Code.NOT_NORMALISED, message, last.place, instead))
