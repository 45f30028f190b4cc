"""Strict stand-ins for the parts of Jira, Linear, Trello and PagerDuty that the presets use, from their API documents.

A request that the documents do not allow gets a 400. Pages hold two items, whatever size is asked for.
"""

import json
import re
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

from jsonschema import ValidationError, validate

from tests.support.site import Site

PAGE_SIZE = 2
TEXT = {"type": "string", "minLength": 1}


def table(optional=(), **properties):
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def one_of(*values):
    return {"enum": list(values)}


def listed(schema):
    return {"type": "array", "items": schema}


class Service(Site):
    """`endpoints` maps "METHOD PATTERN" to a method, which returns an answer, or a status and an answer."""

    base_path = ""
    endpoints: dict
    read_authorization = write_authorization = None

    def __init__(self):
        super().__init__()
        self.routes = SimpleNamespace(get=lambda *_: self._respond)
        self.records = {}
        self.comments = {}

    def _respond(self, handler):
        status, answer, *headers = self._answer(self.requests[-1])
        body = b"" if answer is None else json.dumps(answer).encode()
        handler.answer(status, {"Content-Type": "application/json"} | dict(*headers), body)

    def _answer(self, request):
        url = urlsplit(request.path)
        self.query = parse_qs(url.query, keep_blank_values=True)
        if refusal := self.refusal(request):
            return refusal
        if request.body and request.headers["Content-Type"] != "application/json":
            return 415, {"error": "The body must be JSON."}
        for endpoint, method in self.endpoints.items():
            if match := re.fullmatch(endpoint.replace(" ", f" {self.base_path}"), f"{request.method} {url.path}"):
                try:
                    answer = getattr(self, method)(*match.groups(), *([request.json] if request.body else []))
                except ValidationError as error:
                    return 400, {"error": error.message}
                except KeyError:
                    break
                return answer if isinstance(answer, tuple) else (200, answer)
        return 404, {"error": "Not found"}

    def refusal(self, request):
        allowed = [self.write_authorization, *([self.read_authorization] if self.is_read(request) else [])]
        return None if request.headers["Authorization"] in allowed else (401, {"error": "Unauthorized"})

    def is_read(self, request):
        return request.method == "GET"

    def parameters(self, *allowed):
        validate(list(self.query), listed(one_of(*allowed)))
        return {name: values[0] for name, values in self.query.items()}


def page_of(items, start):
    """Return the items from `start` on that fit a page, and where the next page starts, if there is one."""
    end = int(start or 0) + PAGE_SIZE
    return list(items)[end - PAGE_SIZE : end], end if end < len(items) else None


class Jira(Service):
    base_path = "/rest/api/3"
    environment = {"JIRA_READ_AUTH": "Basic cmVhZGVyOnRva2Vu", "JIRA_WRITE_AUTH": "Basic d3JpdGVyOnRva2Vu"}
    read_authorization, write_authorization = environment.values()
    endpoints = {
        "GET /search/jql": "search",
        "GET /project/search": "projects",
        "GET /issue/createmeta/OPS/issuetypes": "issue_types",
        "POST /issue": "create",
        r"DELETE /issue/([\w-]+)": "delete",
        r"GET /issue/([\w-]+)/transitions": "transitions",
        r"POST /issue/([\w-]+)/transitions": "transition",
        r"POST /issue/([\w-]+)/comment": "comment",
        r"DELETE /issue/([\w-]+)/comment/(\d+)": "delete_comment",
    }
    STATUSES = {"21": "In Progress", "31": "Done"}
    PARAGRAPH = table(type=one_of("paragraph"), content=listed(table(type=one_of("text"), text=TEXT)))
    DOCUMENT = table(type=one_of("doc"), version=one_of(1), content=listed(PARAGRAPH))

    def refusal(self, request):
        if (refusal := super().refusal(request)) and "/search/jql" in request.path:  # it searches anonymously
            return 200, {"issues": [], "isLast": True}, {"X-Seraph-LoginReason": "AUTHENTICATED_FAILED"}
        return refusal

    def search(self):
        query = self.parameters("jql", "fields", "maxResults", "nextPageToken")
        validate(query.get("nextPageToken", "page-0"), {"pattern": r"^page-\d+$"})
        self.jql = query["jql"]
        hidden = "Done" if "statusCategory != Done" in self.jql else None
        wanted = query.get("fields", "").split(",")
        issues = [
            {"id": f"1000{key[4:]}", "key": key, "fields": {name: fields.get(name) for name in wanted}}
            for key, fields in self.records.items()
            if fields["status"]["name"] != hidden
        ]
        issues, end = page_of(issues, query.get("nextPageToken", "").removeprefix("page-"))
        return {"issues": issues, "isLast": not end} | ({"nextPageToken": f"page-{end}"} if end else {})

    def projects(self):
        projects = [{"id": str(id_), "key": key, "name": key.title()} for id_, key in enumerate(["DOC", "OPS", "WEB"])]
        values, end = page_of(projects, self.parameters("startAt", "maxResults").get("startAt"))
        link = {"nextPage": self.url(f"{self.base_path}/project/search?startAt={end}")} if end else {}
        return {"values": values, "total": len(projects), "isLast": not end} | link

    def issue_types(self):
        self.parameters("startAt", "maxResults")
        return {"issueTypes": [{"id": "1", "name": "Bug"}, {"id": "2", "name": "Task"}], "total": 2}

    def create(self, body):
        fields = table(
            ["description", "labels"],
            project=table(key=one_of("OPS")),
            issuetype=table(name=one_of("Bug", "Task")),
            summary=TEXT,
            description=self.DOCUMENT,
            labels=listed(TEXT),
        )
        validate(body, table(fields=fields))
        number = len(self.records) + 1
        self.records[f"OPS-{number}"] = body["fields"] | {"status": {"name": "To Do"}}
        return 201, {"id": f"1000{number}", "key": f"OPS-{number}", "self": self.url(f"/rest/api/3/issue/1000{number}")}

    def delete(self, key):
        del self.records[key]
        return 204, None

    def transitions(self, key):
        others = {id_: name for id_, name in self.STATUSES.items() if name != self.records[key]["status"]["name"]}
        return {"transitions": [{"id": id_, "name": name, "to": {"name": name}} for id_, name in others.items()]}

    def transition(self, key, body):
        validate(body, table(transition=table(id=one_of(*self.STATUSES))))
        self.records[key]["status"] = {"name": self.STATUSES[body["transition"]["id"]]}
        return 204, None

    def comment(self, key, body):
        validate(body, table(body=self.DOCUMENT))
        self.comments[key, "77"] = body["body"]["content"][0]["content"][0]["text"]
        return 201, {"id": "77", "body": body["body"]}

    def delete_comment(self, key, id_):
        del self.comments[key, id_]
        return 204, None


class Linear(Service):
    """It tells operations apart by their first field, and answers with every field that the presets select."""

    base_path = "/graphql"
    environment = {"LINEAR_READ_KEY": "lin_api_reading", "LINEAR_WRITE_KEY": "lin_api_writing"}
    read_authorization, write_authorization = environment.values()
    endpoints = {"POST ": "graphql"}
    TEAM = "9cfb482a-81e3-4154-b5b9-2c805e70a02d"
    DONE = "3b1f0a52-7c0e-4d57-9a55-0d6f6a1c2e11"
    succeeds = True

    def is_read(self, request):
        return request.json["query"].startswith("query")

    def graphql(self, body):
        validate(body, table(query=TEXT, variables={"type": "object"}))
        declared = dict(re.findall(r"\$(\w+): \w+(!?)", body["query"]))
        optional = [name for name, required in declared.items() if not required]
        validate(body["variables"], table(optional, **{name: {} for name in declared}))
        field = re.search(r"\{\s*(\w+)", body["query"])[1]
        if not self.succeeds:
            return {"data": {field: {"success": False}}}
        try:
            return {"data": {field: getattr(self, re.sub("([A-Z])", r"_\1", field).lower())(**body["variables"])}}
        except KeyError:
            return {"data": None, "errors": [{"message": "Entity not found: Issue"}]}

    def issues(self, team, after=None):
        issues = [issue for issue in self.records.values() if not issue["archived"] and team.upper() == "ENG"]
        nodes, end = page_of([issue for issue in issues if issue["state"]["name"] != "Done"], after)
        cursor = str(int(after or 0) + len(nodes)) if nodes else None  # the last page has one too
        return {"nodes": nodes, "pageInfo": {"hasNextPage": bool(end), "endCursor": cursor}}

    def teams(self, after=None):
        nodes = [{"id": self.TEAM, "key": "ENG", "name": "Engineering"}]
        return {"nodes": nodes, "pageInfo": {"hasNextPage": False, "endCursor": self.TEAM}}

    def workflow_states(self, team):
        return {"nodes": [{"id": self.DONE, "name": "Done", "type": "completed"}]}

    def issue_create(self, **variables):
        fields = {"teamId": one_of(self.TEAM), "title": TEXT, "description": TEXT, "priority": one_of(0, 1, 2, 3, 4)}
        validate(variables, table(input=table(["description", "priority"], **fields)))
        key = f"ENG-{len(self.records) + 1}"
        own = {"id": f"id-of-{key}", "identifier": key, "url": f"https://linear.app/acme/issue/{key}"}
        self.records[key] = variables["input"] | own | {"state": {"name": "Backlog"}, "archived": False}
        return {"success": True, "issue": self.records[key]}

    def issue_update(self, issue, state):
        validate(state, one_of(self.DONE))
        self.records[issue]["state"] = {"name": "Done"}
        return {"success": True, "issue": self.records[issue]}

    def issue_archive(self, issue):
        self.records[issue]["archived"] = True
        return {"success": True}

    def issue_unarchive(self, issue):
        self.records[issue]["archived"] = False
        return {"success": True}

    def comment_create(self, **variables):
        validate(variables, table(input=table(issueId=TEXT, body=TEXT)))
        url = self.records[variables["input"]["issueId"]]["url"]
        self.comments["c1"] = variables["input"]["body"]
        return {"success": True, "comment": {"id": "c1", "url": f"{url}#comment-c1"}}

    def comment_delete(self, **variables):
        del self.comments[variables["id"]]
        return {"success": True}


class Trello(Service):
    base_path = "/1"
    environment = {"TRELLO_READ_TOKEN": "ATTAreading", "TRELLO_WRITE_TOKEN": "ATTAwriting"}
    read_authorization = 'OAuth oauth_consumer_key="YOUR_API_KEY", oauth_token="ATTAreading"'
    write_authorization = 'OAuth oauth_consumer_key="YOUR_API_KEY", oauth_token="ATTAwriting"'
    BOARD, TODO, DONE = "b" * 24, "1" * 24, "2" * 24
    endpoints = {
        "GET /members/me/boards": "boards",
        f"GET /boards/{BOARD}/lists": "lists",
        f"GET /boards/{BOARD}/cards": "cards",
        r"GET /lists/(\w+)/cards": "cards",
        "POST /cards": "create",
        r"PUT /cards/(\w+)": "update",
        r"POST /cards/(\w+)/actions/comments": "comment",
        r"DELETE /cards/(\w+)/actions/(\w+)/comments": "delete_comment",
    }

    def _select(self, records):
        wanted = ["id", *self.parameters("filter", "fields")["fields"].split(",")]
        return [{name: record.get(name) for name in wanted} for record in records]

    def boards(self):
        return self._select([{"id": self.BOARD, "name": "Operations"}])

    def lists(self):
        return self._select([{"id": self.TODO, "name": "To do"}, {"id": self.DONE, "name": "Done"}])

    def cards(self, list_id=None):
        cards = self.records.values()
        return self._select(card for card in cards if not card["closed"] and list_id in (None, card["idList"]))

    def create(self, body):
        validate(body, table(["name", "desc"], idList=one_of(self.TODO, self.DONE), name=TEXT, desc=TEXT))
        id_, code = f"{len(self.records) + 1:024x}", f"Code{len(self.records) + 1}"
        own = {"id": id_, "closed": False, "shortLink": code, "shortUrl": f"https://trello.com/c/{code}"}
        self.records[id_] = body | own
        return self.records[id_]

    def update(self, id_, body):
        validate(body, table(["idList", "closed"], idList=one_of(self.TODO, self.DONE), closed={"type": "boolean"}))
        self.records[id_] |= body
        return self.records[id_]

    def comment(self, id_, body):
        validate(body, table(text=TEXT))
        card = {"id": id_, "shortLink": self.records[id_]["shortLink"]}
        self.comments[id_, "a" * 24] = body["text"]
        return {"id": "a" * 24, "type": "commentCard", "data": {"text": body["text"], "card": card}}

    def delete_comment(self, id_, action):
        del self.comments[id_, action]
        return {"_value": None}


class PagerDuty(Service):
    environment = {"PAGERDUTY_READ_KEY": "u+reading-key", "PAGERDUTY_WRITE_KEY": "u+writing-key"}
    read_authorization, write_authorization = (f"Token token={key}" for key in environment.values())
    endpoints = {
        "GET /services": "services",
        "GET /incidents": "incidents",
        "POST /incidents": "create",
        r"PUT /incidents/(\w+)": "update",
        r"POST /incidents/(\w+)/notes": "add_note",
        r"DELETE /incidents/(\w+)/notes/(\w+)": "delete_note",
    }
    SERVICES = {"PAPI001": "API", "PDB0001": "Database", "PWEB001": "Web"}

    def refusal(self, request):
        if request.headers["Accept"] != "application/vnd.pagerduty+json;version=2":
            return 400, {"error": {"message": "Accept must name the version"}}
        if not self.is_read(request) and "@" not in request.headers.get("From", ""):
            return 400, {"error": {"message": "Requester User Not Found"}}
        return super().refusal(request)

    def _page(self, name, records, *filters):
        offset = self.parameters("limit", "offset", *filters).get("offset", "0")
        records, end = page_of(records, offset)
        return {name: records, "limit": PAGE_SIZE, "offset": int(offset), "more": bool(end), "total": None}

    def services(self):
        return self._page("services", [{"id": id_, "name": name} for id_, name in self.SERVICES.items()])

    def incidents(self):
        found = [
            incident
            for incident in self.records.values()
            if incident["status"] in self.query["statuses[]"]
            and incident["service"]["id"] in self.query.get("service_ids[]", self.SERVICES)
        ]
        return self._page("incidents", found, "statuses[]", "service_ids[]", "date_range")

    def create(self, body):
        incident = table(
            ["urgency", "body"],
            type=one_of("incident"),
            title=TEXT,
            service=table(id=one_of(*self.SERVICES), type=one_of("service_reference")),
            urgency=one_of("high", "low"),
            body=table(type=one_of("incident_body"), details=TEXT),
        )
        validate(body, table(incident=incident))
        number, service = len(self.records) + 1, body["incident"]["service"]["id"]
        self.records[f"Q{number}"] = body["incident"] | {
            "id": f"Q{number}",
            "incident_number": number,
            "status": "triggered",
            "service": {"id": service, "summary": self.SERVICES[service]},
            "html_url": f"https://acme.pagerduty.com/incidents/Q{number}",
        }
        return 201, {"incident": self.records[f"Q{number}"]}

    def update(self, id_, body):
        status = one_of("triggered", "acknowledged", "resolved")
        validate(body, table(incident=table(type=one_of("incident", "incident_reference"), status=status)))
        self.records[id_]["status"] = body["incident"]["status"]
        return {"incident": self.records[id_]}

    def add_note(self, id_, body):
        validate(body, table(note=table(content=TEXT)))
        self.comments[self.records[id_]["id"], "PNOTE01"] = body["note"]["content"]
        return 201, {"note": {"id": "PNOTE01"} | body["note"]}

    def delete_note(self, id_, note):
        del self.comments[id_, note]
        return 204, None


class PagerDutyEvents(Service):
    base_path = "/v2/enqueue"
    environment = {"PAGERDUTY_ROUTING_KEY": "R0" * 16}
    endpoints = {"POST ": "enqueue"}

    def enqueue(self, body):
        payload = table(summary=TEXT, source=TEXT, severity=one_of("critical", "error", "warning", "info"))
        event = table(
            ["dedup_key" if body.get("event_action") == "trigger" else "payload"],
            routing_key=one_of(*self.environment.values()),
            event_action=one_of("trigger", "acknowledge", "resolve"),
            dedup_key=TEXT,
            payload=payload,
        )
        validate(body, event)
        key = body.get("dedup_key", "made-up-key")
        self.records[key] = body["event_action"]
        return 202, {"status": "success", "message": "Event processed", "dedup_key": key}
