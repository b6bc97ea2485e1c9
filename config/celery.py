import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
# `migrate` runs Django's checks. Here they would load every page and route into each process.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

app = Celery("showrunner")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
