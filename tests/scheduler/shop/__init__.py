"""Another Django project, on django-celery-beat, that knows nothing else of ours."""
