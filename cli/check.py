"""`watchgate check`: ask a worker to check watches now, and print the results."""

import json
import time

from shared.errors import UserError
from shared.jobs.check_requests import NO_WORKER, await_checks, count_unjudged, is_worker_alive, request_checks
from shared.settings import Settings
from shared.tables import open_main_database
from shared.text import reveal_invisible
from shared.values import utcnow


def run_checks(settings: Settings, ids: list[int] | None, as_json: bool) -> int:
    """Check the watches with these ids, or all active ones if `ids` is None. Return the exit status."""
    db = open_main_database(settings.main_database)
    deadline = time.monotonic() + 3  # a worker may be just starting
    while not is_worker_alive(db, utcnow()):
        if time.monotonic() > deadline:
            raise UserError(NO_WORKER)
        time.sleep(0.1)
    requested = request_checks(db, ids, utcnow())
    unchecked = set(ids or ()) - set(requested)
    failed = False
    for watch, check in await_checks(db, requested):
        if check is None:
            if ids:
                unchecked.add(watch.id)
            continue
        failed |= check.outcome == "failed"
        cause = check.detail if check.outcome == "failed" else None
        unjudged = count_unjudged(db, [watch.id]).get(watch.id, 0) if watch.spec.needs_model else 0
        if as_json:
            result = {
                "id": watch.id,
                "source": watch.spec.masked_source,
                "outcome": check.outcome,
                "unjudged": unjudged,
            }
            if cause:
                result["error"] = cause
            print(json.dumps(result), flush=True)
        else:
            line = f"#{watch.id} {check.outcome:<9} {watch.spec.masked_source}"
            if cause:
                line += f": {cause}"
            if unjudged:
                line += f" ({unjudged:,} not yet judged)"
            print(reveal_invisible(line), flush=True)
    if unchecked:
        raise UserError(
            f"Paused, ended or unknown, and so not checked: {', '.join(f'#{id_}' for id_ in sorted(unchecked))}."
        )
    return int(failed)
