"""Each firing sets a PeriodicTask's `last_run_at`. With room on its page, no index is written."""

from django.db import migrations

TABLE = "ALTER TABLE django_celery_beat_periodictask"


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0018_enqueuing_indexes")]

    operations = [
        migrations.RunSQL(f"{TABLE} SET (fillfactor = 80)", f"{TABLE} RESET (fillfactor)"),
    ]
