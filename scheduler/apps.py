from typing import Any

from django.apps import AppConfig
from django.db import DEFAULT_DB_ALIAS, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models.signals import post_migrate


class SchedulerConfig(AppConfig):
    name = "scheduler"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from outbox import kinds
        from scheduler.listeners import JobKind
        from scheduler.worker import hooks

        kinds.register(JobKind())
        hooks.connect()
        post_migrate.connect(_install_jobs, sender=self)


def _install_jobs(using: str, plan: object = None, **_: Any) -> None:
    from scheduler import builtin

    if using == DEFAULT_DB_ALIAS and (plan is None or _fully_migrated()):
        builtin.install()


def _fully_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())
