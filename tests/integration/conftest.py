import contextlib
import json

import jsonschema
import pytest

from support.processes import ROOT, Program, Spy


def closed(schema):
    """The published schema lets later releases add fields. heapspy's own must all be in it."""
    if isinstance(schema, dict):
        schema = {key: closed(value) for key, value in schema.items()}
        if schema.get("type") == "object":
            schema["additionalProperties"] = False
    return schema


VALIDATOR = jsonschema.Draft202012Validator(
    closed(json.loads((ROOT / "docs" / "report.schema.json").read_text())))


class CheckedSpy(Spy):
    def report(self, *arguments):
        report = super().report(*arguments)
        VALIDATOR.validate({**report, "sites": report["sites"][:40]})
        return report


@pytest.fixture
def validate():
    return VALIDATOR.validate


@pytest.fixture
def keep():
    """Ends a process when the test does."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def start(keep):
    return lambda *arguments, **options: keep(Program(*arguments, **options))


@pytest.fixture
def spy(keep):
    return lambda target, *arguments, **options: keep(
        CheckedSpy(getattr(target, "pid", target), *arguments, **options))


@pytest.fixture(params=["jump", "trap"])
def kind(request):
    return request.param
