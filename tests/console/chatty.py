import logging

from celery import shared_task


@shared_task(name="tests.chatty")
def chatty():
    logging.getLogger("chatty").warning("two\nlines")
    raise ValueError("no such title")
