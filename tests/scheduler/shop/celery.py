import os
from pathlib import Path

from celery import Celery

app = Celery("shop")
app.config_from_object("django.conf:settings", namespace="CELERY")


@app.task(name="shop.ring")
def ring(word):
    with Path(os.environ["TEST_NOTES"]).open("a") as notes:
        notes.write(f"{word}\n")
