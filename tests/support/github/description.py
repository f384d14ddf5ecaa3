"""GitHub's published OpenAPI description: the judge of replies, and a source of filler."""

import json
from functools import cache, reduce
from operator import getitem
from pathlib import Path

from jsonschema import Draft7Validator

FILE = Path(__file__).parents[3] / ".tools/api.github.com.json"
# GitHub documents these once for the whole API, and lists them under only some operations.
GENERAL_ERRORS = {400, 401, 403, 404, 422}
FILLER_BY_TYPE = {"string": "", "integer": 0, "number": 0, "boolean": False}
FILLER_BY_FORMAT = {"date-time": "2020-01-01T00:00:00Z", "uri": "https://github.invalid/"}


@cache
def description():
    assert FILE.exists(), "GitHub's description is missing: run scripts/install_test_tools.sh."
    return json.loads(FILE.read_bytes())


def resolved(node):
    while "$ref" in node:
        node = reduce(getitem, node["$ref"].split("/")[1:], description())
    return node


def json_schema_of(message):
    return resolved(message).get("content", {}).get("application/json", {}).get("schema")


def schema_for(method, template, status):
    """The schema of a reply, or of the request when `status` is None."""
    operation = description()["paths"][template][method.lower()]
    if status is None:
        return json_schema_of(operation.get("requestBody", {}))
    if schema := json_schema_of(operation["responses"].get(str(status), {})):
        return schema
    return {"$ref": "#/components/schemas/basic-error"} if status in GENERAL_ERRORS else None


def as_draft7(schema):
    """Inline the references and spell out `nullable`, which JSON Schema does not have."""
    if "$ref" in schema:
        return component_as_draft7(schema["$ref"])
    plain = dict(schema)
    if "properties" in schema:
        plain["properties"] = {name: as_draft7(each) for name, each in schema["properties"].items()}
    for keyword in ("items", "additionalProperties", "not"):
        if isinstance(schema.get(keyword), dict):
            plain[keyword] = as_draft7(schema[keyword])
    for keyword in schema.keys() & {"allOf", "anyOf", "oneOf"}:
        plain[keyword] = [as_draft7(each) for each in schema[keyword]]
    return {"if": {"type": "null"}, "else": plain} if schema.get("nullable") else plain


@cache
def component_as_draft7(reference):
    return as_draft7(resolved({"$ref": reference}))


@cache
def validator_for(method, template, status):
    schema = schema_for(method, template, status)
    return schema and Draft7Validator(as_draft7(schema))


def mismatches(method, template, status, content):
    """How a reply, or a request when `status` is None, departs from the description."""
    where = f"{method} {template} {status or 'request'}"
    validator = validator_for(method, template, status)
    if validator is None:
        return [f"{where}: no such message is described"]
    return [
        f"{where}: {error.json_path}: {error.message[-300:]}"
        for error in validator.iter_errors(content)
    ]


def first_choice(schema):
    schema = resolved(schema)
    choices = schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf")
    return first_choice(choices[0]) if choices and "properties" not in schema else schema


def completed(value, schema):
    """Add the required fields that `value` leaves out. What it does say is never changed."""
    schema = first_choice(schema or {})
    if isinstance(value, list):
        return [completed(item, schema.get("items")) for item in value]
    if not isinstance(value, dict):
        return value
    fields = schema.get("properties", {})
    missing = [name for name in schema.get("required", []) if name not in value]
    given = {name: completed(each, fields.get(name)) for name, each in value.items()}
    return given | {name: filler(fields.get(name, {})) for name in missing}


def filler(schema):
    if resolved(schema).get("nullable"):
        return None
    schema = first_choice(schema)
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("format") in FILLER_BY_FORMAT:
        return FILLER_BY_FORMAT[schema["format"]]
    if schema.get("type") == "array":
        return []
    return FILLER_BY_TYPE.get(schema.get("type"), completed({}, schema))
