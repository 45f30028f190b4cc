"""Run the GitHub tests, and check each request and each answer of the stand-in against GitHub's OpenAPI description.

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
    """JSON Schema does not know OpenAPI 3.0's `nullable`."""
    return {"anyOf": [{"type": "null"}, schema]} if schema.pop("nullable", False) is True else schema


class OpenApiSpec:
    def __init__(self, file: Path) -> None:
        self.document = json.loads(file.read_text(encoding="utf-8-sig"), object_hook=convert_nullable)
        paths = sorted(self.document["paths"], key=lambda path: path.count("{"))  # /issues/events is no issue
        self.patterns = {path: re.compile(re.sub(r"\{[^}]+}", "[^/]+", path)) for path in paths}

    def match_path(self, asked: str) -> str | None:
        asked = re.sub(r"^/repositories/\d+", "/repos/owner/repo", asked)  # where redirects and links lead
        return next((path for path, pattern in self.patterns.items() if pattern.fullmatch(asked)), None)

    def find_violations(self, operation: dict[str, Any], seen: Any) -> Iterator[str]:
        parameters = {one["name"]: one for one in map(self._resolve_ref, operation.get("parameters", []))}
        for name, value in parse_qsl(urlsplit(seen.path).query):
            if name not in parameters:
                yield f"unknown parameter {name}"
            else:
                yield from self._validate(parameters[name]["schema"], int(value) if value.isdecimal() else value)
        if seen.body:
            yield from self._validate(operation["requestBody"]["content"][JSON_MEDIA_TYPE]["schema"], seen.json)
        if seen.faulty or seen.answer is None:
            return
        if response := operation["responses"].get(str(seen.status)):
            schema = self._resolve_ref(response).get("content", {}).get(JSON_MEDIA_TYPE, {}).get("schema", {})
        elif seen.status >= 300:  # such as rate limits, which are documented once for all operations
            schema = {"$ref": "#/components/schemas/basic-error"}
        else:
            yield f"undocumented status {seen.status}"
            return
        yield from self._validate(schema, seen.answer)

    def _resolve_ref(self, node: dict[str, Any]) -> Any:
        if "$ref" not in node:
            return node
        _, _, kind, name = node["$ref"].split("/")
        return self.document["components"][kind][name]

    def _validate(self, schema: dict[str, Any], value: Any) -> Iterator[str]:
        whole = {"allOf": [schema], "components": self.document["components"]}
        for error in Draft4Validator(whole, format_checker=FormatChecker()).iter_errors(value):
            yield re.sub(r"\[\d+]", "[]", error.json_path) + f": {error.message[-150:]}"


def main(file: str) -> int:
    sys.path.insert(0, str(ROOT))
    from tests.support.github import GitHubServer

    description = OpenApiSpec(Path(file))
    answer = GitHubServer.answer
    exchanges = []

    def recorded(hub: Any, seen: Any) -> Any:
        exchanges.append((urlsplit(seen.path).path.removeprefix(hub.prefix), seen))
        return answer(hub, seen)

    with patch.object(GitHubServer, "answer", recorded):
        failed = pytest.main(["-q", *map(str, ROOT.glob("tests/shared/integrations/github/test_*.py"))])
    operations = set()
    faults = Counter[str]()
    for asked, seen in exchanges:
        path = description.match_path(asked)
        operation = description.document["paths"].get(path, {}).get(seen.method.lower())
        operations.add(name := f"{seen.method} {path or asked}")
        found = description.find_violations(operation, seen) if operation else ["no such operation"]
        faults.update(f"{name}: {fault}" for fault in found)
    for fault, times in faults.items():
        print(f"{times} × {fault}")
    print(f"{len(exchanges)} exchanges, {len(operations)} operations, {faults.total()} faults")
    return int(bool(failed or faults or not exchanges))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
