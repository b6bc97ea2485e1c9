"""Celery and the scheduler."""

from kombu import Queue

from config.settings.base import REDIS_URL, TIME_ZONE
from config.settings.billing import BILLING_JOBS
from config.settings.console import CONSOLE_JOBS
from config.settings.environment import env
from config.settings.ingest import INGEST_JOBS

CELERY_BROKER_URL = env.str("CELERY_BROKER_URL", default=REDIS_URL)
CELERY_RESULT_BACKEND = "django-db"
CELERY_RESULT_EXTENDED = True
CELERY_TIMEZONE = TIME_ZONE
CELERY_WORKER_SEND_TASK_EVENTS = True
# A worker with no -Q consumes all of these.
CELERY_TASK_QUEUES = [
    Queue(name, routing_key=name) for name in ("celery", "billing", "ingest", "transfers", "events")
]
CELERY_TASK_ROUTES = {
    "payments.*": {"queue": "billing"},
    "ingest.transfer": {"queue": "transfers"},
    "ingest.*": {"queue": "ingest"},
    "outbox.*": {"queue": "events"},
}

SCHEDULER_JOBS = [*BILLING_JOBS, *INGEST_JOBS, *CONSOLE_JOBS]
