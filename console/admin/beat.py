"""django-celery-beat's pages, audited, and without the dropdowns that read a whole table."""

from typing import Any

from django.contrib.admin import display
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django_celery_beat import admin as stock
from django_celery_beat.models import (
    ClockedSchedule,
    CrontabSchedule,
    IntervalSchedule,
    PeriodicTask,
    SolarSchedule,
)
from unfold.widgets import UnfoldAdminSelectWidget, UnfoldAdminTextInputWidget

from console.admin.replacing import replace
from groundwork import audit
from groundwork.admin import ModelAdmin, action, actor, bounded_count, counted, link, list_url

CHANGE = "django_celery_beat.change_periodictask"


class TaskSelect(UnfoldAdminSelectWidget, stock.TaskSelectWidget):  # type: ignore[misc]
    pass


class PeriodicTaskForm(stock.PeriodicTaskForm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["task"].widget = UnfoldAdminTextInputWidget()
        self.fields["regtask"].widget = TaskSelect()


@replace(PeriodicTask)
class PeriodicTaskAdmin(ModelAdmin):
    form = PeriodicTaskForm
    list_display = ["name", "task", "when", "enabled"]
    list_filter = ["enabled", "one_off"]
    list_select_related = ["interval", "crontab", "solar", "clocked"]
    ordering = ["name"]
    search_fields = ["name__startswith"]
    search_help_text = "The start of a name"
    fieldsets = [
        (title, options | {"fields": [f for f in options["fields"] if f != "crontab_translation"]})
        for title, options in stock.PeriodicTaskAdmin.fieldsets
    ]
    readonly_fields = ["last_run_at"]
    actions = ["enable", "disable"]

    def get_fieldsets(self, request: HttpRequest, obj: Model | None = None) -> Any:
        if obj and not self.has_change_permission(request, obj):
            # A reader gets no form, and `regtask` is only a field of the form.
            first = (None, {"fields": ["name", "task", "enabled", "description"]})
            return [first, *self.fieldsets[1:]]
        return self.fieldsets

    @display(description="schedule")
    def when(self, task: PeriodicTask) -> str:
        return str(task.scheduler or "-")

    @action("Enable", CHANGE)
    def enable(self, request: HttpRequest, tasks: QuerySet[PeriodicTask]) -> str:
        return self._switch(request, tasks, "enable", enabled=True)

    @action("Disable", CHANGE)
    def disable(self, request: HttpRequest, tasks: QuerySet[PeriodicTask]) -> str:
        return self._switch(request, tasks, "disable", enabled=False)

    @transaction.atomic
    def _switch(self, request: HttpRequest, tasks: QuerySet[Any], verb: str, enabled: bool) -> str:
        tasks = tasks.exclude(enabled=enabled)
        names = ", ".join(tasks.values_list("name", flat=True)[:10])
        changed = tasks.update(enabled=enabled)
        label = counted(changed, "periodic task")
        if changed:
            more = "…" if changed > 10 else ""
            audit.record(verb, PeriodicTask, by=actor(request), label=f"{label}: {names}{more}")
        return f"{verb.capitalize()}d {label}."


class ScheduleAdmin(ModelAdmin):
    list_display = ["__str__"]
    ordering = ["-id"]
    readonly_fields = ["used_by"]

    def used_by(self, schedule: Any) -> str:
        if schedule.pk is None:
            return "-"
        users = schedule.periodictask_set
        url = list_url(PeriodicTask, **{users.field.name: schedule.pk})
        return link(url, counted(bounded_count(users.all()), "periodic task"))

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # Deleting a schedule would delete every task that shares it.
        in_use = obj and obj.periodictask_set.exists()
        return not in_use and bool(super().has_delete_permission(request, obj))


for schedule in (CrontabSchedule, IntervalSchedule, ClockedSchedule, SolarSchedule):
    replace(schedule)(ScheduleAdmin)
