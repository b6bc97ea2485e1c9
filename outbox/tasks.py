from celery import shared_task

from outbox import courier, summons


@shared_task(name=summons.TASK, ignore_result=True, send_events=False)
def deliver() -> None:
    """Deliver the events that are ready to webhooks and Kafka."""
    summons.answer()
    courier.work()
