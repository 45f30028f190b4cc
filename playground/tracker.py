"""The sample tracker: a page on which people change tickets, and the API for the tools in `tracker_tools.toml`."""

from collections.abc import Awaitable, Callable
from html import escape
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, StringConstraints, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route

from playground import files
from playground.config import TRACKER_PATH, Endpoints
from playground.pages import has_token, read_form, render_template
from shared.errors import describe_validation_error

_Handler = Callable[[Request], Awaitable[Response]]


class NewTicket(BaseModel):
    title: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]
    priority: Literal["Low", "Normal", "High"] = "Normal"
    description: Annotated[str, StringConstraints(max_length=3000)] = ""


class StatusChange(BaseModel):
    status: Literal["open", "closed"]


class Ticket(NewTicket):
    id: int
    status: Literal["open", "closed"] = "open"


class TrackerState(BaseModel):
    tickets: list[Ticket] = [Ticket(id=1, title="Descale the old machine", priority="Low")]  # oldest first


class Tracker:
    """Used only on the server's event loop, so it needs no lock."""

    def __init__(self, home: Path) -> None:
        self._file = home / "tracker.json"
        self.tickets = {ticket.id: ticket for ticket in files.load_model(self._file, TrackerState).tickets}

    def add(self, new: NewTicket) -> Ticket:
        return self._save(Ticket(id=max(self.tickets, default=0) + 1, **new.model_dump()))

    def change(self, id_: int, change: StatusChange) -> Ticket:
        if id_ not in self.tickets:
            raise HTTPException(404, f"There is no ticket {id_}.")
        return self._save(self.tickets[id_].model_copy(update=change.model_dump()))

    def _save(self, ticket: Ticket) -> Ticket:
        tickets = self.tickets | {ticket.id: ticket}
        files.save_model(self._file, TrackerState(tickets=list(tickets.values())))
        self.tickets = tickets
        return ticket


def tracker_routes(tracker: Tracker, endpoints: Endpoints) -> Mount:
    async def page(_request: Request) -> Response:
        rows = "".join(map(_render_row, reversed(tracker.tickets.values())))
        return HTMLResponse(render_template("tracker.html", rows=rows))

    async def add_by_form(request: Request) -> Response:
        tracker.add(NewTicket.model_validate(await read_form(request)))
        return RedirectResponse(f"{TRACKER_PATH}/", 303)

    async def change_by_form(request: Request) -> Response:
        tracker.change(request.path_params["id"], StatusChange.model_validate(await read_form(request)))
        return RedirectResponse(f"{TRACKER_PATH}/", 303)

    def as_json(ticket: Ticket) -> dict[str, object]:
        return {"id": ticket.id} | ticket.model_dump() | {"url": f"{endpoints.tracker_url}/#ticket-{ticket.id}"}

    async def open_tickets(_request: Request) -> Response:
        return JSONResponse({"tickets": [as_json(item) for item in tracker.tickets.values() if item.status == "open"]})

    async def add(request: Request) -> Response:
        return JSONResponse(as_json(tracker.add(NewTicket.model_validate_json(await request.body()))), 201)

    async def change(request: Request) -> Response:
        status = StatusChange.model_validate_json(await request.body())
        return JSONResponse(as_json(tracker.change(request.path_params["id"], status)))

    routes = [
        _route("GET", "/", page),
        _route("POST", "/tickets", add_by_form),
        _route("POST", "/tickets/{id:int}", change_by_form),
        _route("GET", "/api/tickets", open_tickets, endpoints.tracker_read_token),
        _route("POST", "/api/tickets", add, endpoints.tracker_write_token),
        _route("PATCH", "/api/tickets/{id:int}", change, endpoints.tracker_write_token),
    ]
    return Mount(TRACKER_PATH, routes=routes)


def _route(method: str, path: str, handler: _Handler, token: str | None = None) -> Route:
    async def endpoint(request: Request) -> Response:
        if token and not has_token(request, token):
            return PlainTextResponse("This needs the tracker's token.", 401, {"WWW-Authenticate": "Bearer"})
        try:
            return await handler(request)
        except ValidationError as error:
            return PlainTextResponse(describe_validation_error(error), 400)

    return Route(path, endpoint, methods=[method])


def _render_row(ticket: Ticket) -> str:
    status, label = ("closed", "Close") if ticket.status == "open" else ("open", "Reopen")
    return (
        f'<tr id="ticket-{ticket.id}" class="{ticket.status}"><td>{ticket.id}</td>'
        f"<td><span>{escape(ticket.title)}</span><small>{escape(ticket.description)}</small></td>"
        f"<td>{ticket.priority}</td><td>{ticket.status}</td>"
        f'<td><form method="post" action="tickets/{ticket.id}">'
        f'<button name="status" value="{status}">{label}</button></form></td></tr>\n'
    )
