"""A request as a run's attempt: whose it is, what is recorded, and when it is tried again."""

import time
import uuid
from collections.abc import Coroutine
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import httpx

from showrunner.core import backoff, durations
from showrunner.core.errors import Refused
from showrunner.scheduler import sql
from showrunner.scheduler.context import RunContext, current_run
from showrunner.scheduler.errors import GiveUp, Postpone, TryAgain
from showrunner.scheduler.runs.policy import RETRY_DELAY, column
from showrunner.scheduler.tasks.web.requests import Answer, Exchange, Request
from showrunner.scheduler.worker.bookkeeping import bookkeeping

LONGEST_WAIT = 86_400

OF_NO_JOB = f"'{RETRY_DELAY}'"
POLICY = f"""
    SELECT {column("retry_delay", f"j.retry_delay, {OF_NO_JOB}")} AS retry_delay,
           {column("retries", "j.retries, 0")} = 0 AND r.source <> 'outside'
               AND {column("delivery", "j.delivery")} <> 'at-most-once' AS ours_to_retry
    FROM scheduler_run r LEFT JOIN scheduler_job j ON j.id = r.job_id WHERE r.id = %(id)s
"""


def begin(run: RunContext, *args: Any, **kwargs: Any) -> Coroutine[Any, Any, Answer]:
    """The request, for a worker's event loop to wait on before `call` is called."""
    from showrunner.scheduler.tasks.web import awaiting

    request = Request.parse(**dict(zip(Request.model_fields, args, strict=False)), **kwargs)
    return awaiting.send(Exchange(request, run.owner, run.idempotency_key))


def call(**arguments: Any) -> dict[str, Any]:
    run = current_run()
    try:
        request = Request.parse(**arguments)
        return _attempt(request, run)
    except (Refused, httpx.InvalidURL) as refusal:
        raise GiveUp(str(refusal)) from None
    except TryAgain as failure:
        # A job has no retries unless it asks for some, and a request should have a few.
        if run and run.attempt <= request.retries:
            policy = bookkeeping.do(lambda: sql.fetch(POLICY, id=run.id))[0]
            if policy.ours_to_retry:
                delay = backoff.delay(run.attempt, policy.retry_delay, durations.LONGEST)
                raise Postpone(max(failure.seconds, delay.total_seconds()), str(failure)) from None
        raise


def _attempt(request: Request, run: RunContext | None) -> dict[str, Any]:
    try:
        if run is None:
            answer = request.send("", str(uuid.uuid4()))
        elif run.awaited:
            answer = run.awaited.result()
        else:
            # The owner is the run's, and never an argument, which its author would choose.
            answer = request.send(run.owner, run.idempotency_key)
    except httpx.TimeoutException:
        raise TryAgain(f"No whole answer came within {request.timeout:g} s.") from None
    except httpx.HTTPError as error:
        raise TryAgain(f"No answer came: {error or type(error).__name__}") from None
    latency = answer.latency_ms
    if httpx.codes.is_success(answer.status):
        body = {"body": answer.body, "truncated": answer.truncated}
        return {"status": answer.status, "latency_ms": latency} | body
    excerpt = " ".join(answer.body.split())[:200]
    words = f"HTTP {answer.status} in {latency:g} ms. {excerpt}".strip()
    if answer.status == httpx.codes.TOO_MANY_REQUESTS or httpx.codes.is_server_error(answer.status):
        raise TryAgain(words, _seconds(answer.retry_after))
    raise GiveUp(words)


def _seconds(retry_after: str) -> float:
    """The header is a number of seconds or a date."""
    seconds = float(retry_after) if retry_after.isdecimal() else 0
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            seconds = mktime_tz(date) - time.time()
    return min(max(seconds, 0), LONGEST_WAIT)
