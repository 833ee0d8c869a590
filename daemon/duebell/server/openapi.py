"""`/openapi.json`, made from the table of calls and the types that check requests."""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from duebell.wire import answers, operations
from duebell.wire.names import Name
from duebell.wire.operations import OPERATIONS, AnyOperation

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"
_ERRORS = {
    401: "The token is missing or wrong",
    403: "The token does not allow this call or queue",
    404: "There is no such queue or event",
    413: "Past a size limit. Nothing changed",
    422: "Bad input. Nothing changed",
    503: "Unable to write, stopping, or too many callers wait. The call may have committed",
}
_PYTHON_ONLY = rb"(?!\\n)"
"""As it stands in JSON. Other languages' "$" needs no such help, and some have no look-ahead."""


@cache
def document() -> bytes:
    kinds = [answers.Problem, *(operation.sent for operation in OPERATIONS if operation.has_body)]
    kinds += [operation.answer for operation in OPERATIONS if not isinstance(operation.answer, str)]
    references, components = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    for component in components.values():
        for field in component.get("properties", {}).values():
            _describe_default(field)
    schemas = dict(zip(kinds, references, strict=True))
    paths: dict[str, Json] = {}
    for operation in OPERATIONS:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(operation, schemas)
    problem = {"application/problem+json": {"schema": schemas[answers.Problem]}}
    whole = {
        "openapi": "3.1.0",
        "info": {
            "title": "Duebell",
            "version": version("duebell"),
            "description": "Times are milliseconds since 1970. Ignore fields that you do not know.",
        },
        "security": [{"token": []}],
        "paths": dict(sorted((paths | _beside_the_calls()).items())),
        "components": {
            "schemas": components,
            "responses": {
                f"Error{status}": {"description": meaning, "content": problem}
                for status, meaning in _ERRORS.items()
            },
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
    return msgspec.json.format(msgspec.json.encode(whole)).replace(_PYTHON_ONLY, b"")


def _describe_default(field: Json) -> None:
    """Generators such as openapi-typescript make a field with a `default` required, so it goes into words."""
    if (default := field.pop("default", None)) is not None:
        sentence = f"The default is `{msgspec.json.encode(default).decode()}`."
        field["description"] = f"{field.get('description', '')} {sentence}".lstrip()


def _describe(operation: AnyOperation, schemas: dict[Any, Json]) -> Json:
    answer = operation.answer
    content: Json = {answer: {}} if isinstance(answer, str) else _as_json(schemas[answer])
    responses = {"200": {"description": "The answer", "content": content}, **_errors(*_ERRORS)}
    if operation is operations.PUT:
        responses["409"] = {"description": "The outcome is `conflict`", "content": content}
    if operation is operations.DELETE_QUEUE:
        problem = {"application/problem+json": {"schema": schemas[answers.Problem]}}
        responses["409"] = {"description": "The queue is in use. Nothing changed", "content": problem}
    described = {
        "operationId": operation.name,
        "summary": operation.summary,
        "description": f"Needs the scope `{operation.scope}`." if operation.scope else "Any token will do.",
        "parameters": _parameters(operation),
        "responses": responses,
    }
    if operation.has_body:
        is_required = any(field.required for field in msgspec.structs.fields(operation.sent))
        described["requestBody"] = {"required": is_required, "content": _as_json(schemas[operation.sent])}
    return described


def _parameters(operation: AnyOperation) -> list[Json]:
    _, components = msgspec.json.schema_components([operation.request], ref_template=_REFERENCE)
    fields = {"queue": msgspec.json.schema(Name)} | components[operation.request.__name__]["properties"]
    parameters = []
    for name, schema in fields.items():
        if f"{{{name}}}" in operation.path:
            parameters.append({"name": name, "in": "path", "required": True, "schema": schema})
        elif not operation.has_body and name != "queue":
            parameters.append(
                {
                    "name": name,
                    "in": "query",
                    "allowEmptyValue": name != "revision",
                    "schema": _without_null(schema),
                }
            )
    return parameters


def _without_null(schema: Json) -> Json:
    """A query string has no null: the field is left out."""
    [kept] = (choice for choice in schema.get("anyOf", [schema]) if choice != {"type": "null"})
    return dict(kept)


def _beside_the_calls() -> Json:
    def get(name: str, summary: str, media_type: str, *errors: int) -> Json:
        responses = {"200": {"description": "The answer", "content": {media_type: {}}}, **_errors(*errors)}
        described = {"operationId": name, "summary": summary, "responses": responses}
        return {"get": described if 401 in errors else described | {"security": []}}

    return {
        "/livez": get("liveness", "It fails only if a restart would help", "application/json", 503),
        "/healthz": get("health", "Whether it can write", "application/json", 503),
        "/readyz": get("readiness", "The same, and it is not stopping", "application/json", 503),
        "/metrics": get("metrics", "Figures for Prometheus", "text/plain", 401, 403),
    }


def _errors(*statuses: int) -> Json:
    return {str(status): {"$ref": f"#/components/responses/Error{status}"} for status in statuses}


def _as_json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
