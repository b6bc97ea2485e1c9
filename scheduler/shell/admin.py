"""Mixins that hold django-celery-beat's admin pages to the permission for commands."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from django.contrib.admin import ModelAdmin
from django.core.exceptions import ValidationError
from django.http import HttpRequest

from groundwork.errors import Refused
from scheduler.shell import access

if TYPE_CHECKING:
    Mixin = ModelAdmin[Any]
else:
    Mixin = object


class GuardedRows(Mixin):
    """For the pages of a schedule, whose row a command job may share."""

    def runs_commands(self, row: Any) -> bool:
        return bool(row.periodictask_set.filter(task__in=access.guarded_tasks()).exists())

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_change_permission(request, obj) and self._may_touch(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_delete_permission(request, obj) and self._may_touch(request, obj)

    def _may_touch(self, request: HttpRequest, row: Any) -> bool:
        return not row or request.user.has_perm(access.PERMISSION) or not self.runs_commands(row)


class GuardedTasks(GuardedRows):
    """For the pages of PeriodicTask."""

    def runs_commands(self, row: Any) -> bool:
        return not access.guarded_tasks().isdisjoint(_tasks(row.task, row.headers))

    def get_form(self, request: Any, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, obj, change, **kwargs)
        stock_clean: Callable[[Any], dict[str, Any]] = form.clean

        def clean(self: Any) -> dict[str, Any]:
            data = stock_clean(self)
            try:
                for task in _tasks(data.get("task", ""), data.get("headers")):
                    access.check_task(task, request.user)
            except Refused as refusal:
                raise ValidationError(str(refusal)) from None
            return data

        return type(form.__name__, (form,), {"clean": clean})


def _tasks(task: str, headers: str | None) -> list[str]:
    """A row's headers are laid over its message's, and a worker finds the task by one of them."""
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        return [task, str(dict(json.loads(headers or "{}"))["task"])]
    return [task]
