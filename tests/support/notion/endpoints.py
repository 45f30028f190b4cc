"""The stand-in's endpoints. An `Endpoints` object handles one request by one integration."""

import re
import uuid
from functools import partial
from urllib.parse import unquote

from tests.support.notion import payloads, validation
from tests.support.notion.validation import NotionError, parse_datetime, parse_properties, parse_rich_text, validate
from tests.support.notion.workspace import Block, Board, Comment, DataSource, Page

ROUTES = {
    "GET users/me": ("me", None),
    "GET users/ID": ("user", "users"),
    "GET databases/ID": ("database", "read"),
    "GET data_sources/ID": ("data_source", "read"),
    "PATCH data_sources/ID": ("update_data_source", "update"),
    "POST data_sources/ID/query": ("query", "read"),
    "GET pages/ID": ("page", "read"),
    "GET pages/ID/properties/ID": ("property", "read"),
    "PATCH pages/ID": ("update", "update"),
    "POST pages": ("create", "insert"),
    "GET blocks/ID": ("block", "read"),
    "DELETE blocks/ID": ("delete", "update"),
    "GET blocks/ID/children": ("children", "read"),
    "PATCH blocks/ID/children": ("append", "insert"),
    "GET comments": ("comments", "read comments"),
    "POST comments": ("comment", "insert comments"),
}


class Endpoints:
    def __init__(self, notion, caller, parameters, body):
        self.notion = notion
        self.caller = caller
        self.parameters = parameters
        self.body = body

    def answer(self, method, path):
        for route, (name, capability) in ROUTES.items():
            if found := re.fullmatch(route.replace(" ", " /v1/").replace("ID", "([^/]+)"), f"{method} {path}"):
                if capability and capability not in self.caller.capabilities:
                    raise NotionError("Insufficient permissions for this endpoint.", "restricted_resource")
                return getattr(self, name)(*found.groups())
        raise NotionError("Invalid request URL.", "invalid_request_url")

    def me(self):
        return payloads.user(self.caller, in_full=True)

    def user(self, id_):
        for user in self.notion.users:
            if user.id == _uuid(id_):
                return payloads.user(user, in_full=True)
        raise NotionError(f"Could not find user with ID: {id_}.", "object_not_found")

    def database(self, id_):
        if isinstance(board := self._find(id_, Board | Page), Page):
            raise NotionError(f"Provided ID {id_} is a page, not a database. Use the retrieve page API instead.")
        return payloads.database(board)

    def data_source(self, id_):
        return payloads.data_source(self._find(id_, DataSource))

    def update_data_source(self, id_):
        validate(self.body, validation.UPDATE_DATA_SOURCE)
        source = self._find(id_, DataSource, to_edit=True)
        for name, [kind] in self.body["properties"].items():
            if name in [column.name for column in source.columns]:
                source.column(name).type = kind
            else:
                source.add_column(name, kind)
        source.touch(self.caller)
        return payloads.data_source(source)

    def query(self, id_):
        validate(self.body, validation.QUERY)
        pages = [page for page in self._find(id_, DataSource).pages if page not in self.notion.unindexed]
        times = {"created_time": lambda page: page.created, "last_edited_time": lambda page: page.edited}
        if alternatives := self.body.get("filter", {}).get("or"):
            wanted = [_option_in(condition, self._find(id_, DataSource).columns) for condition in alternatives]
            pages = [page for page in pages if any(page.values.get(column) == option for column, option in wanted)]
        elif matching := self.body.get("filter"):
            if matching.keys() != {"timestamp", stamp := matching["timestamp"]}:
                raise NotionError(f"body failed validation: body.filter.{stamp} should be defined.")
            earliest = parse_datetime(matching[stamp]["on_or_after"])
            pages = [page for page in pages if times[stamp](page) >= earliest]
        for sort in reversed(self.body.get("sorts", [{"timestamp": "last_edited_time", "direction": "descending"}])):
            pages.sort(key=times[sort["timestamp"]], reverse=sort["direction"] == "descending")
        limit = self.notion.max_rows
        response = self._list(
            "page_or_data_source", pages[:limit], self.body, lambda page: payloads.page(page, self.caller)
        )
        if len(pages) > limit and not response["has_more"]:
            response["request_status"] = {"type": "incomplete", "incomplete_reason": "query_result_limit_reached"}
        return response

    def page(self, id_):
        if isinstance(page := self._find(id_, Board | Page), Board):
            raise NotionError(f"Provided ID {id_} is a database, not a page. Use the retrieve database API instead.")
        return payloads.page(page, self.caller)

    def property(self, id_, column_id):
        page = self._find(id_, Page)
        for column in page.columns:
            if unquote(column.id) == unquote(column_id) and column.type in ("people", "relation"):
                to_json = partial(payloads.property_item, column, viewer=self.caller)
                return self._list("property_item", page.values.get(column) or [], self.parameters, to_json)
        raise NotionError(f"Could not find property with ID: {column_id}.", "object_not_found")

    def update(self, id_):
        validate(self.body, validation.UPDATE)
        page = self._find(id_, Page, to_edit=self.body.get("in_trash") is not False)
        page.values |= self._values(page.columns)
        page.trash(self.caller, self.body.get("in_trash", False))
        return payloads.page(page, self.caller)

    def create(self):
        validate(self.body, validation.CREATE)
        source = self._find(self.body["parent"]["data_source_id"], DataSource, to_edit=True)
        texts = self._paragraphs()
        values = self._values(source.columns)
        page = Page(self.notion, source, self.caller)
        page.values |= values
        for text in texts:
            page.write(text, by=self.caller)
        return payloads.page(page, self.caller)

    def block(self, id_):
        return payloads.block(self._find(id_, Block))

    def delete(self, id_):
        block = self._find(id_, Block, to_edit=True)
        block.trash(self.caller)
        return payloads.block(block)

    def children(self, id_):
        parent = self._find(id_, Page | Block)
        if isinstance(parent, Block) and parent.type == "unsupported":
            raise NotionError(f"Block type {parent.extra['block_type']} is not supported via the API.")
        return self._list("block", parent.live_children(Block), self.parameters, payloads.block)

    def append(self, id_):
        validate(self.body, validation.APPEND)
        parent = self._find(id_, Page | Block, to_edit=True)
        return self._list(
            "block", [parent.write(text, by=self.caller) for text in self._paragraphs()], {}, payloads.block
        )

    def comments(self):
        page = self._find(self.parameters.get("block_id", ""), Page)
        return self._list("comment", page.live_children(Comment), self.parameters, payloads.comment)

    def comment(self):
        validate(self.body, validation.COMMENT)
        page = self._find(self.body["parent"]["page_id"], Page, to_edit=True)
        text = parse_rich_text(self.body["rich_text"])
        comment = Comment(self.notion, page, self.caller)
        comment.text = text
        return payloads.comment(comment)

    def _paragraphs(self):
        return [parse_rich_text(block["paragraph"]["rich_text"]) for block in self.body.get("children", [])]

    def _values(self, columns):
        values, added = parse_properties(self.body.get("properties", {}), columns, self.notion.users)
        for column, name in added:
            column.options[name] = name
        return values

    def _find(self, id_, kind, to_edit=False):
        item = ancestor = self.notion.objects.get(_uuid(id_))
        while ancestor and ancestor not in self.caller.shared:
            ancestor = ancestor.parent
        if not (ancestor and isinstance(item, kind)):
            hint = "Make sure the relevant pages and databases are shared with your integration."
            raise NotionError(f"Could not find object with ID: {id_}. {hint}", "object_not_found")
        if to_edit and item.in_trash:
            raise NotionError("Can't edit block that is archived. You must unarchive the block before editing.")
        return item

    def _list(self, kind, items, paging, to_json):
        size = int(paging.get("page_size", 100))
        ids = [item.id for item in items]
        if not 1 <= size <= 100:
            raise NotionError("body failed validation: page_size should be between 1 and 100.")
        if "start_cursor" in paging and paging["start_cursor"] not in ids:
            raise NotionError("The start_cursor provided is invalid.")
        start = ids.index(paging["start_cursor"]) if "start_cursor" in paging else 0
        end = start + min(size, self.notion.page_size)
        more = {"has_more": end < len(ids), "next_cursor": ids[end] if end < len(ids) else None}
        return {"object": "list", "type": kind, kind: {}, "results": [*map(to_json, items[start:end])]} | more


def _option_in(condition, columns):
    column = next((column for column in columns if condition["property"] in (column.id, column.name)), None)
    if column is None or column.type not in condition:
        raise NotionError(f"Could not find a property of that type with name or id: {condition['property']}")
    if (name := condition[column.type]["equals"]) not in column.options.values():
        raise NotionError(f"{column.type} option {name} not found for property {column.name}.")
    return column, column.option(name)


def _uuid(id_):
    try:
        return str(uuid.UUID(id_))
    except ValueError:
        raise NotionError(f"path failed validation: `{id_}` should be a valid uuid.") from None
