"""Describes an action's parameters as the fields of a form. docs/wire.md gives the result.

It tells a client less than pydantic's JSON Schema would, as that has a game's docstrings, hidden fields and defaults.
"""

from __future__ import annotations

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

_SIMPLE_TYPES = ("string", "integer", "number", "boolean")


class _LenientSchema(GenerateJsonSchema):
    """A type that JSON Schema can't state is any JSON."""

    ignored_warning_kinds = {"skipped-choice", "skipped-discriminator", "non-serializable-default"}  # noqa: RUF012

    def handle_invalid_for_json_schema(self, schema: object, error_info: str) -> JsonSchemaValue:
        return {}


def form_fields(adapter: TypeAdapter[Any]) -> list[dict[str, Any]]:
    schema = adapter.json_schema(schema_generator=_LenientSchema)
    return [
        {"name": name, "required": name in schema.get("required", ()), **_field(part, schema.get("$defs", {}))}
        for name, part in schema["properties"].items()
    ]


def _field(schema: JsonSchemaValue, definitions: dict[str, JsonSchemaValue]) -> dict[str, Any]:
    if "$ref" in schema:
        return _field(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if len(others := [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]) == 1:
        return _field(others[0], definitions)
    field: dict[str, Any] = {"type": schema["type"] if schema.get("type") in _SIMPLE_TYPES else "json"}
    if "enum" in schema or "const" in schema:
        field["choices"] = schema.get("enum") or [schema.get("const")]
    bounds = {end: schema[end] for end in ("minimum", "maximum") if end in schema}
    return field | {end: bound for end, bound in bounds.items() if abs(bound) < 2**53}  # no argument is larger
