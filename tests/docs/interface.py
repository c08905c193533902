"""What a user can type: every command, and every key of a file."""

import ast
import inspect
from copy import copy
from functools import cache
from itertools import pairwise
from typing import get_args

from pydantic import BaseModel
from typer.main import get_command

from wattkeep.model.validation import Schema
from wattkeep_cli.main import app

WATTKEEP = get_command(app)


def commands(command=WATTKEEP, name=""):
    """Each that can be run, by its name, like `plan provision`."""
    if not hasattr(command, "commands"):
        return {name: command}
    return {
        full: leaf
        for word, child in command.commands.items()
        for full, leaf in commands(child, f"{name} {word}".strip()).items()
    }


def options(command):
    return [each for each in command.params if each.param_type_name == "option"]


def arguments(command):
    return [each for each in command.params if each.param_type_name == "argument"]


def types_in(annotation):
    yield annotation
    for inner in get_args(annotation):
        yield from types_in(inner)


def schema_in(field):
    """The schema of a section or of a list's entries, or None for a plain value."""
    kinds = (each for each in types_in(field.annotation) if isinstance(each, type))
    return next((each for each in kinds if issubclass(each, BaseModel)), None)


@cache
def meanings(schema):
    """The docstring under each field. Pydantic could read them, but at every command's start."""
    found = {}
    for kind in reversed(schema.__mro__[: schema.__mro__.index(Schema)]):
        for field, after in pairwise(ast.parse(inspect.getsource(kind)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = after.value.value
    return found


def keys(schema, path=""):
    """Every field at any depth, by its dotted name."""
    found = {}
    for name, field in schema.model_fields.items():
        found[path + name] = copy(field)
        found[path + name].description = field.description or meanings(schema).get(name)
        if inner := schema_in(field):
            found |= keys(inner, f"{path}{name}.")
    return found
