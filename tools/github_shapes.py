"""Run the GitHub tests, and validate the stand-in's requests and responses against GitHub's OpenAPI description.

python tools/github_shapes.py PATH   (generated/api.github.com.json or ghes-*.json, from the package @octokit/openapi)
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

import pytest
from jsonschema import Draft4Validator, FormatChecker

ROOT = Path(__file__).parents[1]
JSON_MEDIA_TYPE = "application/json"


def convert_nullable(schema: dict[str, Any]) -> dict[str, Any]:
    """Rewrite OpenAPI 3.0's `nullable`, which JSON Schema does not have."""
    return {"anyOf": [{"type": "null"}, schema]} if schema.pop("nullable", False) is True else schema


class OpenApiSpec:
    def __init__(self, file: Path) -> None:
        self.document = json.loads(file.read_text(encoding="utf-8-sig"), object_hook=convert_nullable)
        # Try literal paths first, so that /issues/events does not match /issues/{issue_number}.
        paths = sorted(self.document["paths"], key=lambda path: path.count("{"))
        self.patterns = {path: re.compile(re.sub(r"\{[^}]+}", "[^/]+", path)) for path in paths}

    def match_path(self, request_path: str) -> str | None:
        # The form used in redirects and links.
        request_path = re.sub(r"^/repositories/\d+", "/repos/owner/repo", request_path)
        return next((path for path, pattern in self.patterns.items() if pattern.fullmatch(request_path)), None)

    def find_violations(self, operation: dict[str, Any], exchange: Any) -> Iterator[str]:
        parameters = {
            parameter["name"]: parameter for parameter in map(self._resolve_ref, operation.get("parameters", []))
        }
        for name, value in parse_qsl(urlsplit(exchange.path).query):
            if name not in parameters:
                yield f"unknown parameter {name}"
            else:
                yield from self._validate(parameters[name]["schema"], int(value) if value.isdecimal() else value)
        if exchange.body:
            yield from self._validate(operation["requestBody"]["content"][JSON_MEDIA_TYPE]["schema"], exchange.json)
        if exchange.faulty or exchange.response_body is None:
            return
        if response := operation["responses"].get(str(exchange.status)):
            schema = self._resolve_ref(response).get("content", {}).get(JSON_MEDIA_TYPE, {}).get("schema", {})
        elif exchange.status >= 300:  # such as rate limits, which are documented once for all operations
            schema = {"$ref": "#/components/schemas/basic-error"}
        else:
            yield f"undocumented status {exchange.status}"
            return
        yield from self._validate(schema, exchange.response_body)

    def _resolve_ref(self, node: dict[str, Any]) -> Any:
        if "$ref" not in node:
            return node
        _, _, kind, name = node["$ref"].split("/")
        return self.document["components"][kind][name]

    def _validate(self, schema: dict[str, Any], value: Any) -> Iterator[str]:
        root_schema = {"allOf": [schema], "components": self.document["components"]}
        for error in Draft4Validator(root_schema, format_checker=FormatChecker()).iter_errors(value):
            yield re.sub(r"\[\d+]", "[]", error.json_path) + f": {error.message[-150:]}"


def main(file: str) -> int:
    sys.path.insert(0, str(ROOT))
    from tests.support.github import GitHubServer

    description = OpenApiSpec(Path(file))
    answer = GitHubServer.answer
    exchanges = []

    def recorded(server: Any, exchange: Any) -> Any:
        exchanges.append((urlsplit(exchange.path).path.removeprefix(server.prefix), exchange))
        return answer(server, exchange)

    with patch.object(GitHubServer, "answer", recorded):
        failed = pytest.main(["-q", *map(str, ROOT.glob("tests/shared/integrations/github/test_*.py"))])
    operations = set()
    violations = Counter[str]()
    for request_path, exchange in exchanges:
        path = description.match_path(request_path)
        operation = description.document["paths"].get(path, {}).get(exchange.method.lower())
        name = f"{exchange.method} {path or request_path}"
        operations.add(name)
        found = description.find_violations(operation, exchange) if operation else ["no such operation"]
        violations.update(f"{name}: {violation}" for violation in found)
    for violation, count in violations.items():
        print(f"{count} × {violation}")
    print(f"{len(exchanges)} exchanges, {len(operations)} operations, {violations.total()} violations")
    return int(bool(failed or violations or not exchanges))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
