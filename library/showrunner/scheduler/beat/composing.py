"""The Celery message for a run, or for a batch of them."""

import os
import socket
import uuid
from collections.abc import Hashable
from typing import Any

from celery import Celery
from kombu.utils.json import loads

from showrunner.scheduler import celery_compat
from showrunner.scheduler.beat.batching import Parcel
from showrunner.scheduler.beat.host_hooks import HostHooks
from showrunner.scheduler.celery_compat import Message
from showrunner.scheduler.routing import Router, current_name
from showrunner.scheduler.runs.messages import (
    BATCH_HEADER,
    BATCH_TASK,
    HEADER,
    OWNER_HEADER,
    Entry,
    Outgoing,
)


class Composer:
    def __init__(self, app: Celery) -> None:
        self._app: Any = app
        self._origin = f"beat{os.getpid()}@{socket.gethostname()}"
        self._hooks = HostHooks(app)
        self.reread_settings()

    def reread_settings(self) -> None:
        """Once for each batch, since a look at Celery's settings costs a tenth of a message."""
        self._router = Router()
        self._announces = self._app.conf.task_send_sent_event

    def message(self, parcel: Parcel, producer: Any) -> Message | None:
        """None if the project's own code has declined or delayed it."""
        run = parcel.runs[0]
        if parcel.is_batch:
            return self._batch_message(parcel)
        hooked = self._hooks.apply_to(run)
        message = self._hooks.message(run, producer) if hooked else self._plain_message(run)
        return message and _inviting(run, message)

    def is_logged(self, run: Outgoing) -> bool:
        """Whether stock beat's code made its message just now, and so has logged it."""
        return not run.message and self._hooks.apply_to(run)

    def shared_route(self, run: Outgoing) -> Hashable | None:
        """Equal for runs whose messages would travel alike. None if it needs its own."""
        if self._hooks.apply_to(run):
            return None
        try:
            options = self._router.options(run)
            if not (_is_well_formed(run) and celery_compat.has_usual_options(self._app, options)):
                return None
        except Exception:
            return None  # Sending it meets the same error, and fails it with that.
        route = options.get("priority"), *map(options.get, ("serializer", "compression"))
        return run.priority, run.exchange, run.routing_key, options.get("routing_key"), *route

    def _batch_message(self, parcel: Parcel) -> Message:
        entries = [
            Entry(
                *(run.id, run.attempt + 1, run.task_id, current_name(run.task), run.job_name),
                *(run.owner, run.args or "[]", run.kwargs or "{}", run.headers or "{}"),
                *(run.task_retries, run.delivery, run.store_result),
            )[:]
            for run in parcel.runs
        ]
        headers, properties, body, _ = self._app.amqp.as_task_v2(
            str(uuid.uuid4()),
            BATCH_TASK,
            entries,
            {"awaited": parcel.awaited},
            origin=self._origin,
            ignore_result=True,
            argsrepr=f"{len(entries)} runs",
            kwargsrepr="{}",
        )
        headers |= celery_compat.BEAT_HEADERS | {BATCH_HEADER: [[*each[:2]] for each in entries]}
        return Message(BATCH_TASK, headers, properties, body, None, self._transport(parcel.runs[0]))

    def _plain_message(self, run: Outgoing) -> Message:
        """What `apply_async` would make, at a quarter of its cost."""
        options = self._router.options(run)
        args, kwargs, name = run.args or "[]", run.kwargs or "{}", current_name(run.task)
        headers, properties, body, event = self._app.amqp.as_task_v2(
            run.task_id,
            name,
            () if args == "[]" else loads(args),
            {} if kwargs == "{}" else loads(kwargs),
            retries=run.task_retries,
            time_limit=options.get("time_limit"),
            soft_time_limit=options.get("soft_time_limit"),
            shadow=options.get("shadow"),
            create_sent_event=self._announces,
            origin=self._origin,
            argsrepr=args[:1024],
            kwargsrepr=kwargs[:1024],
        )
        # Left out, it falls to the task's own option, which this process may not know.
        del headers["ignore_result"]
        if run.headers and run.headers != "{}":
            headers.update(loads(run.headers))
        headers |= celery_compat.BEAT_HEADERS | {"periodic_task_name": run.job_name}
        return Message(name, headers, properties, body, event, self._transport(run))

    def _transport(self, run: Outgoing) -> dict[str, Any]:
        options = self._router.options(run)
        transport = {each: options[each] for each in celery_compat.TRANSPORT if each in options}
        priority = options.get("priority") if run.priority is None else run.priority
        return transport | {"priority": priority}


def _is_well_formed(run: Outgoing) -> bool:
    texts = (run.args, "[]", list), (run.kwargs, "{}", dict), (run.headers, "{}", dict)
    return all(not text or text == no or type(loads(text)) is kind for text, no, kind in texts)


def _inviting(run: Outgoing, message: Message) -> Message:
    message.headers[HEADER] = [run.id, run.attempt + 1]
    if run.owner:
        message.headers[OWNER_HEADER] = run.owner
    if not run.store_result:
        message.headers["ignore_result"] = True
    return message
