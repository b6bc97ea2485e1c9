"""Reading how a task ended from what Celery's tracer returns."""

import json
import traceback
from typing import Any

from celery import states
from celery.exceptions import Reject, Retry, SoftTimeLimitExceeded
from celery.utils.saferepr import saferepr
from celery.utils.time import maybe_make_aware
from kombu.utils.json import dumps

from showrunner.core import connections
from showrunner.scheduler import queues
from showrunner.scheduler.conf import setting
from showrunner.scheduler.errors import GiveUp, TryAgain
from showrunner.scheduler.logs import storable
from showrunner.scheduler.models import Cause
from showrunner.scheduler.runs.attempts import Outcome

LONGEST_RESULT = 16_000


class Whole(list[Any]):
    """Holds one result that its attempt keeps however long it is, since a program will read it."""

    def __init__(self, value: Any) -> None:
        text = json.dumps(value, allow_nan=False, ensure_ascii=False)
        if len(text.encode(errors="replace")) > (most := setting("SCHEDULER_MAX_RESULT_BYTES")) > 0:
            raise ValueError(f"The result is over SCHEDULER_MAX_RESULT_BYTES, {most:,} bytes.")
        if not _fits_jsonb(text):
            raise ValueError("The result holds a character that PostgreSQL does not take.")
        super().__init__([value])


def of_trace(traced: Any, retry: Retry | None) -> Outcome:
    """`retry` is what `self.retry` asked for, which with `throw=False` is not raised."""
    if traced.info is None:
        return of_retry(retry) if retry else Outcome(result=_result(traced.retval))
    if traced.info.state == states.IGNORED:
        return Outcome()
    error = traced.info.retval
    if isinstance(error, Retry):
        return of_retry(error)
    if isinstance(error, Reject) and error.requeue:  # type: ignore[attr-defined]
        return Outcome(Cause.POSTPONED, "It asked to be requeued.", not_before=1)
    return Outcome(
        Cause.TIMEOUT if isinstance(error, SoftTimeLimitExceeded) else Cause.ERROR,
        describe(error),
        getattr(traced.retval, "traceback", ""),
        final=isinstance(error, GiveUp),
        not_before=error.seconds if isinstance(error, TryAgain) else 0,
    )


def is_outage(task: Any, traced: Any) -> bool:
    """A task that lists its `outages` counts the database's among them."""
    if traced.info is None or (kinds := getattr(task, "outages", None)) is None:
        return False
    error, listed = traced.info.retval, kinds if isinstance(kinds, tuple | list) else [kinds]
    return any(kind in listed for kind in type(error).__mro__) or connections.is_outage(error)


def of_retry(retry: Any) -> Outcome:
    when = retry.when or 0
    outcome = Outcome(
        Cause.POSTPONED,
        retry.message or f"It asked to be retried: {describe(retry.exc or retry)}",
        "".join(traceback.format_exception(retry.exc)) if retry.exc and retry.sig else "",
        not_before=when if isinstance(when, int | float) else maybe_make_aware(when),
    )
    if retry.sig is not None:
        # Kombu's JSON marks dates, decimals and UUIDs, so that they arrive as what they were.
        text = dumps([retry.sig.args, retry.sig.kwargs], allow_nan=False, ensure_ascii=False)
        if not _fits_jsonb(text):
            raise ValueError("an argument holds a character that PostgreSQL does not take")
        outcome.retry = dict(zip(("args", "kwargs"), json.loads(text), strict=True))
        if queue := retry.sig.options.get("queue"):
            outcome.retry["queue"] = getattr(queue, "name", queue)
            queues.check_name(outcome.retry["queue"])
    return outcome


def describe(error: BaseException) -> str:
    if isinstance(error, GiveUp | TryAgain):
        return str(error)
    return traceback.format_exception_only(error)[-1].strip()


def _result(value: Any) -> Any:
    """The value as JSON if it is that and is short, or else as text."""
    if value is None:
        return None
    if isinstance(value, Whole):
        return value[0]
    try:
        text = dumps(value, allow_nan=False, ensure_ascii=False)
        if len(text) <= LONGEST_RESULT and _fits_jsonb(text):
            return json.loads(text)
    except (TypeError, ValueError, RecursionError):
        pass
    return storable(saferepr(value, LONGEST_RESULT)[:LONGEST_RESULT])


def _fits_jsonb(text: str) -> bool:
    return storable(text) == text and "\\u0000" not in text.replace("\\\\", "")
