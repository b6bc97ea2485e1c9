"""A plain Celery app, for the schedulers and the worker that ours are measured beside."""

import os

from celery import Celery, shared_task

app = Celery("peers", broker=os.environ["REDIS_URL"], set_as_current=False)
app.conf.update(
    result_expires=None, redbeat_redis_url=os.environ["REDIS_URL"], redbeat_lock_key=None
)


@shared_task(name="bench.empty")
def empty() -> None:
    pass
