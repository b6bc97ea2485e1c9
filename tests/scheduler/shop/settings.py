import os

import environ

SECRET_KEY = "shop"
USE_TZ = True
DATABASES = {"default": environ.Env.db_url_config(os.environ["SHOP_DATABASE_URL"])}
ROOT_URLCONF = "shop.urls"
INSTALLED_APPS = [
    *(f"django.contrib.{app}" for app in ("admin", "auth", "contenttypes", "messages", "sessions")),
    "django_celery_beat",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
PROCESSORS = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {"context_processors": PROCESSORS},
    }
]
CELERY_BROKER_URL = os.environ["REDIS_URL"]
CELERY_BEAT_SCHEDULER = "django_celery_beat.schedulers:DatabaseScheduler"
CELERY_BEAT_SCHEDULE = {"in code": {"task": "shop.ring", "schedule": 1, "args": ["in code"]}}

# The whole switch.
if os.environ.get("SHOP_SWITCHED"):
    INSTALLED_APPS += ["outbox", "scheduler"]
    CELERY_BEAT_SCHEDULER = "scheduler.beat:DatabaseScheduler"
