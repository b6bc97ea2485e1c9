"""A pause's author, reason and end; the names that a search reads; rotated signing secrets."""

from importlib import import_module

from django.db import migrations, models

trigger = import_module(f"{__package__}.0002_triggers").trigger

TASKS = "django_celery_beat_periodictask"
ADDED = """
    INSERT INTO scheduler_jobname (job_id, name) SELECT id, name FROM added
    ON CONFLICT (job_id) DO UPDATE SET name = excluded.name, removed_at = NULL, task = '', "group" = ''
"""
REMOVED = """
    DELETE FROM scheduler_jobname WHERE job_id = ANY(ARRAY(SELECT id FROM removed));
    INSERT INTO scheduler_jobname (job_id, name, removed_at, task, "group")
    SELECT id, name, now(), task, latest."group" FROM removed, LATERAL (
        SELECT "group" FROM scheduler_run WHERE job_id = ANY(ARRAY[removed.id])
        ORDER BY job_id DESC, slot DESC, id DESC LIMIT 1
    ) latest
"""


class Migration(migrations.Migration):
    dependencies = [("scheduler", "0007_job_origin_index")]

    operations = [
        migrations.CreateModel(
            "JobName",
            [
                ("job_id", models.IntegerField(primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=200)),
                ("removed_at", models.DateTimeField(null=True)),
                ("task", models.CharField(db_default="", max_length=200)),
                ("group", models.CharField(db_default="", max_length=100)),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(removed_at__isnull=False),
                        fields=["removed_at"],
                        name="removed_jobs_to_prune",
                    ),
                    models.Index(
                        condition=~models.Q(group=""),
                        fields=["group"],
                        name="removed_jobs_by_group",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            "Rotation",
            [
                ("owner", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("salt", models.CharField(max_length=32)),
                ("old_salt", models.CharField(max_length=32)),
                ("old_until", models.DateTimeField()),
            ],
            options={"default_permissions": (), "verbose_name": "signing secret"},
        ),
        trigger(
            "scheduler_name_added",
            "INSERT",
            TASKS,
            "REFERENCING NEW TABLE AS added FOR EACH STATEMENT",
            ADDED,
        ),
        trigger(
            "scheduler_name_changed",
            "UPDATE OF name",
            TASKS,
            "FOR EACH ROW WHEN (OLD.name <> NEW.name)",
            "UPDATE scheduler_jobname SET name = NEW.name WHERE job_id = NEW.id",
        ),
        trigger(
            "scheduler_name_removed",
            "DELETE",
            TASKS,
            "REFERENCING OLD TABLE AS removed FOR EACH STATEMENT",
            REMOVED,
        ),
        *(  # type: ignore[var-annotated]
            migrations.AddField(model, name, field)
            for model in ("job", "group")
            for name, field in [
                ("paused_until", models.DateTimeField(editable=False, null=True)),
                ("paused_by", models.TextField(db_default="", editable=False)),
                ("pause_reason", models.TextField(db_default="", editable=False)),
            ]
        ),
        migrations.AddField("process", "tasks", models.JSONField(null=True)),
    ]
