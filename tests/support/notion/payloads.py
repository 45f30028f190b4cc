"""The JSON objects in Notion's responses."""

from tests.support.notion.workspace import Block, Board, DataSource, Page, new_id

PLAIN_ANNOTATIONS = dict.fromkeys(("bold", "italic", "strikethrough", "underline", "code"), False) | {
    "color": "default"
}


def timestamp(moment):
    return moment.strftime("%Y-%m-%dT%H:%M:%S.000Z")


def rich_text(text):
    """Build rich text from a string, or from a list of strings and mentioned users."""
    parts = [text[at : at + 2000] for at in range(0, len(text), 2000)] if isinstance(text, str) else text or []
    return [
        {"annotations": PLAIN_ANNOTATIONS, "href": None}
        | (
            {"type": "text", "text": {"content": part, "link": None}, "plain_text": part}
            if isinstance(part, str)
            else {"type": "mention", "mention": {"type": "user", "user": user(part)}, "plain_text": f"@{part.name}"}
        )
        for part in parts
    ]


def user(account, in_full=False):
    kind = "bot" if account.token else "person"
    details = {"name": account.name, "avatar_url": None, "type": kind, kind: {}} if in_full else {}
    return {"object": "user", "id": account.id} | details


def database(board):
    sources = [{"id": source.id, "name": source.name} for source in board.live_children(DataSource)]
    fields = {key: value for key, value in _common_fields("database", board).items() if not key.endswith("_by")}
    return fields | {"title": rich_text(board.name), "is_inline": False, "data_sources": sources}


def data_source(source):
    properties = {column.name: _column(column) for column in source.columns}
    return _common_fields("data_source", source) | {"title": rich_text(source.name), "properties": properties}


def page(page, viewer):
    properties = {
        column.name: {"id": column.id, "type": column.type, column.type: _value(page, column, viewer)}
        | ({"has_more": len(page.values.get(column) or ()) > 25} if column.type == "relation" else {})
        for column in page.columns
    }
    rest = {"is_archived": False, "is_locked": False, "url": f"https://www.notion.so/{page.hex}", "public_url": None}
    return _common_fields("page", page) | rest | {"icon": None, "cover": None, "properties": properties}


def property_item(column, entry, viewer):
    content = {"id": entry.id} if column.type == "relation" else user(entry, "users" in viewer.capabilities)
    return {"object": "property_item", "id": column.id, "type": column.type, column.type: content}


def block(block):
    content = {"rich_text": rich_text(block.text), "color": "default"} if block.text is not None else {}
    fields = {"type": block.type, block.type: content | block.extra, "has_children": bool(block.live_children(Block))}
    return _common_fields("block", block) | fields


def comment(comment):
    name = {"type": "integration" if comment.creator.token else "user", "resolved_name": comment.creator.name}
    fields = {
        key: value for key, value in _common_fields("comment", comment).items() if key not in ("in_trash", "archived")
    }
    return fields | {"discussion_id": comment.parent.id, "rich_text": rich_text(comment.text), "display_name": name}


def _common_fields(kind, notion_object):
    return {
        "object": kind,
        "id": notion_object.id,
        "parent": _parent(notion_object.parent),
        "created_time": timestamp(notion_object.created),
        "last_edited_time": timestamp(notion_object.edited),
        "created_by": user(notion_object.creator),
        "last_edited_by": user(notion_object.editor),
        "in_trash": notion_object.in_trash,
        "archived": notion_object.in_trash,
    }


def _parent(parent):
    if parent is None:
        return {"type": "workspace", "workspace": True}
    key = {DataSource: "data_source_id", Board: "database_id", Page: "page_id", Block: "block_id"}[type(parent)]
    return {"type": key, key: parent.id} | ({"database_id": parent.parent.id} if isinstance(parent, DataSource) else {})


def _column(column):
    config = {}
    if column.type in ("status", "select", "multi_select"):
        config["options"] = [_option(column, id_) | {"description": None} for id_ in column.options]
    if column.type == "status":
        groups = column.groups.items()
        config["groups"] = [{"id": name, "name": name, "color": "gray", "option_ids": ids} for name, ids in groups]
    return {"id": column.id, "name": column.name, "description": None, "type": column.type, column.type: config}


def _option(column, id_):
    return {"id": id_, "name": column.options[id_], "color": "default"} if id_ in column.options else None


def _value(page, column, viewer):
    value = page.values.get(column)
    match column.type:
        case "title" | "rich_text":
            return rich_text(value)
        case "status" | "select":
            return _option(column, value)
        case "multi_select":
            return [_option(column, id_) for id_ in value or () if id_ in column.options]
        case "people":
            return [user(account, "users" in viewer.capabilities) for account in (value or [])[:25]]
        case "date" if value:
            start, end = (value, None) if isinstance(value, str) else value
            return {"start": start, "end": end, "time_zone": None}
        case "checkbox":
            return bool(value)
        case "relation":
            return [{"id": other.id} for other in (value or [])[:25]]
        case "files":
            signed = {"url": f"https://files.example/{new_id()}", "expiry_time": timestamp(page.workspace.now)}
            return [{"name": name, "type": "file", "file": signed} for name in value or ()]
        case "formula":
            return {"type": "string", "string": value}
        case "last_edited_time":
            return timestamp(page.edited)
        case "last_edited_by":
            return user(page.editor)
    return value
