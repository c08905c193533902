"""What a user can type: every command, and every key of a file."""

from typing import get_args

from pydantic import BaseModel
from typer.main import get_command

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


def keys(schema, path=""):
    """Every field at any depth, by its dotted name."""
    found = {}
    for name, field in schema.model_fields.items():
        found[path + name] = field
        if inner := schema_in(field):
            found |= keys(inner, f"{path}{name}.")
    return found
