"""`watchgate check`."""

import json
import time

from shared.errors import UserError
from shared.jobs.check_requests import NO_WORKER, await_checks, count_unjudged, is_worker_alive, request_checks
from shared.settings import Settings
from shared.tables import open_main_database
from shared.text import reveal_invisible
from shared.values import utcnow


def run_checks(settings: Settings, ids: list[int] | None, as_json: bool) -> int:
    db = open_main_database(settings.main_database)
    give_up = time.monotonic() + 3  # a worker may be just starting
    while not is_worker_alive(db, utcnow()):
        if time.monotonic() > give_up:
            raise UserError(NO_WORKER)
        time.sleep(0.1)
    requested = request_checks(db, ids, utcnow())
    unchecked = set(ids or ()) - set(requested)
    failed = False
    for watch, made in await_checks(db, requested):
        if made is None:
            unchecked |= {watch.id} if ids else set()
            continue
        failed |= made.outcome == "failed"
        cause = made.detail if made.outcome == "failed" else None
        waiting = count_unjudged(db, [watch.id]).get(watch.id, 0) if watch.spec.needs_model else 0
        if as_json:
            result = {"id": watch.id, "source": watch.spec.masked_source, "outcome": made.outcome, "unjudged": waiting}
            print(json.dumps(result | ({"error": cause} if cause else {})), flush=True)
        else:
            more = f": {cause}" * bool(cause) + f" ({waiting:,} not yet judged)" * bool(waiting)
            print(reveal_invisible(f"#{watch.id} {made.outcome:<9} {watch.spec.masked_source}{more}"), flush=True)
    if unchecked:
        raise UserError(
            f"Paused, ended or unknown, and so not checked: {', '.join(f'#{id_}' for id_ in sorted(unchecked))}."
        )
    return int(failed)
