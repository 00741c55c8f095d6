"""Find the messages in the source that print config or a command.

Such advice follows a sentence that ends with a colon, its **lead**, as in "To keep it on: knative-stack:configMaps: …".
The advice itself is written out, or comes from a **builder**: a function that returns advice with no lead.
"""

import ast
import re
from typing import NamedTuple

from harness import ROOT

# `up` never runs the code in these folders.
NOT_PART_OF_UP = {"capture", "cli", "sandbox"}
# What these wrap does not stop `up`.
HARMLESS = {"warn", "note", "Advice", "Note"}
# What stands in a message's text for an expression: one that holds advice, and any other.
ADVICE, OTHER = "§", "…"
COMMAND = r"(?:kubectl --|(?:kubectl|knative-stack|git) [a-z]|pulumi (?!up\b|preview\b)[a-z])"
AFTER_A_LEAD = re.compile(rf"(?<=[\w`]):(?=\s*{ADVICE}|\s+{COMMAND}|\s+(?:knative-stack:)?[a-z]\w*: )")
WITHOUT_A_LEAD = re.compile(rf"{ADVICE}|knative-stack:\w+: |(?:^|`){COMMAND}")


class Message(NamedTuple):
    place: str
    # The text before the advice.
    before: str
    has_lead: bool


def messages():
    """Return each place at which a message that can stop `up` has config or a command."""
    files = [
        path
        for folder in ("knative_stack", "components", "transforms")
        for path in sorted((ROOT / folder).rglob("*.py"))
        if not NOT_PART_OF_UP & set(path.relative_to(ROOT).parts)
    ]
    scopes = [(path, scope) for path in files for scope in _scopes(ast.parse(path.read_text()))]
    builders = set()
    while more := {s.name for _, s in scopes if _is_builder(s, builders)} - builders:
        builders |= more
    found = []
    for path, scope in scopes:
        for node, text in _texts(scope, builders):
            place = f"{path.relative_to(ROOT)}:{node.lineno}"
            leads = list(AFTER_A_LEAD.finditer(text))
            found += [Message(place, text[: lead.start() + 1], has_lead=True) for lead in leads]
            if not leads and WITHOUT_A_LEAD.search(text):
                found.append(Message(place, text, has_lead=False))
    return found


def _scopes(node):
    """Yield each function, and each statement outside of a function."""
    for child in node.body:
        yield from _scopes(child) if isinstance(child, ast.ClassDef) else [child]


def _is_builder(scope, builders):
    if not isinstance(scope, ast.FunctionDef) or "str" not in re.findall(r"\w+", ast.unparse(scope.returns or scope)):
        return False
    variables = _variables(scope, builders)
    results = [node.value for node in ast.walk(scope) if isinstance(node, ast.Return | ast.Yield) and node.value]
    return any(_holds_advice(result, builders, variables) for result in results)


def _variables(scope, builders):
    """Return the names of the scope's variables that hold advice."""
    names = set()
    for node in sorted(_assignments(scope), key=lambda node: node.lineno):
        if _holds_advice(node.value, builders, names):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names |= {target.id for target in targets if isinstance(target, ast.Name)}
    return names


def _assignments(scope):
    return [node for node in ast.walk(scope) if isinstance(node, ast.Assign | ast.NamedExpr)]


def _holds_advice(node, builders, variables):
    """Whether the expression gives advice that has no lead yet."""
    if isinstance(node, ast.JoinedStr | ast.Constant):
        text = _text(node, builders, variables)
        return bool(re.match(rf"[\s-]*({ADVICE}|{COMMAND}|knative-stack:[\w…]+: )", text))
    if isinstance(node, ast.Call):
        is_config = _called(node) == "to_yaml" and (node.keywords or isinstance(node.args[0], ast.Dict))
        if _called(node) in builders or ast.unparse(node.func) == "shlex.join" or is_config:
            return True
        if _called(node) not in ("join", "strip", "fromkeys"):
            return False
    if isinstance(node, ast.Name):
        return node.id in variables
    return any(_holds_advice(child, builders, variables) for child in ast.iter_child_nodes(node))


def _text(node, builders, variables):
    if isinstance(node, ast.JoinedStr):
        return "".join(_text(part, builders, variables) for part in node.values)
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) else ""
    return ADVICE if _holds_advice(node, builders, variables) else OTHER


def _texts(scope, builders):
    """Yield each string of the scope with its text, apart from docstrings, warnings, notes and bare advice."""
    variables, nodes = _variables(scope, builders), [scope]
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.JoinedStr | ast.Constant):
            if not _holds_advice(node, builders, variables):
                yield node, _text(node, builders, variables)
        elif _is_appended_to_a_string(node) and _holds_advice(node.right, builders, variables):
            yield node, _text(node.left, builders, variables) + ADVICE
        elif not (_is_docstring(node) or (isinstance(node, ast.Call) and _called(node) in HARMLESS)):
            nodes += ast.iter_child_nodes(node)


def _is_appended_to_a_string(node):
    return isinstance(node, ast.BinOp) and isinstance(node.left, ast.Constant | ast.JoinedStr | ast.Name)


def _is_docstring(node):
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _called(call):
    return getattr(call.func, "id", None) or getattr(call.func, "attr", None)
