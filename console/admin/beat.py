"""django-celery-beat's pages, audited, and without the dropdowns that read a whole table."""

from typing import Any

from django.contrib.admin import display
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django_celery_beat import admin as stock
from django_celery_beat.models import (
    ClockedSchedule,
    CrontabSchedule,
    IntervalSchedule,
    PeriodicTask,
    SolarSchedule,
)
from scheduler.models import Job
from unfold.widgets import UnfoldAdminSelectWidget, UnfoldAdminTextInputWidget

from console.admin.replacing import replace
from groundwork import audit
from groundwork.admin import (
    ModelAdmin,
    action,
    actor,
    bounded_count,
    counted,
    link,
    list_url,
    page_url,
)
from groundwork.audit import Actor
from groundwork.commands import parse_json
from groundwork.errors import Refused
from scheduler import arguments, jobs

CHANGE = "django_celery_beat.change_periodictask"
COMMAND_TASKS = ["scheduler.command"]


def _check(task: str, args: str, kwargs: str, by: Actor) -> None:
    """These pages are one more way to make a job, so what a task demands holds here too."""
    given = parse_json(args or "[]", "args"), parse_json(kwargs or "{}", "kwargs")
    arguments.check(*given)
    arguments.check_for_task(task, *given, by=by)


def _touches_commands(request: HttpRequest, tasks: QuerySet[PeriodicTask]) -> bool:
    """Whether these include a command job that the user may not change."""
    forbidden = not request.user.has_perm("scheduler.run_commands")
    return forbidden and tasks.filter(task__in=COMMAND_TASKS).exists()


class TaskSelect(UnfoldAdminSelectWidget, stock.TaskSelectWidget):  # type: ignore[misc]
    pass


class PeriodicTaskForm(stock.PeriodicTaskForm):  # type: ignore[misc]
    user: Actor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["task"].widget = UnfoldAdminTextInputWidget()
        self.fields["regtask"].widget = TaskSelect()

    def clean(self) -> Any:
        data = super().clean()
        if not self.errors:
            try:
                _check(data["task"], data["args"], data["kwargs"], self.user)
            except Refused as refusal:
                self.add_error(None, str(refusal))
        return data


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
    actions_detail = ["open_job"]

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form = super().get_form(request, *args, **kwargs)  # a new class for each request
        form.user = actor(request)
        return form

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        guarded = obj and _touches_commands(request, PeriodicTask.objects.filter(pk=obj.pk))
        return not guarded and bool(super().has_change_permission(request, obj))

    def get_deleted_objects(self, tasks: Any, request: HttpRequest) -> Any:
        # Its Job is a part of it, and needs no permission of its own.
        return [str(task) for task in tasks], {}, set(), []

    def delete_model(self, request: HttpRequest, obj: PeriodicTask) -> None:
        jobs.remove(Job.objects.filter(pk=obj.pk), by=actor(request))

    def get_fieldsets(self, request: HttpRequest, obj: Model | None = None) -> Any:
        if obj and not self.has_change_permission(request, obj):
            # A reader gets no form, and `regtask` is only a field of the form.
            first = (None, {"fields": ["name", "task", "enabled", "description"]})
            return [first, *self.fieldsets[1:]]
        return self.fieldsets

    @display(description="schedule")
    def when(self, task: PeriodicTask) -> str:
        return str(task.scheduler or "-")

    @action("Open as a job", "scheduler.view_job", icon="calendar_clock")
    def open_job(self, request: HttpRequest, tasks: QuerySet[PeriodicTask]) -> HttpResponse:
        return redirect(page_url(tasks.get().job))

    @action("Enable", CHANGE)
    def enable(self, request: HttpRequest, tasks: QuerySet[PeriodicTask]) -> str:
        return self._switch(request, tasks, "enable", enabled=True)

    @action("Disable", CHANGE)
    def disable(self, request: HttpRequest, tasks: QuerySet[PeriodicTask]) -> str:
        return self._switch(request, tasks, "disable", enabled=False)

    @transaction.atomic
    def _switch(self, request: HttpRequest, tasks: QuerySet[Any], verb: str, enabled: bool) -> str:
        tasks = tasks.exclude(enabled=enabled)
        if _touches_commands(request, tasks):
            raise Refused("Changing a command job needs the permission scheduler.run_commands.")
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

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        guarded = obj and _touches_commands(request, obj.periodictask_set.all())
        return not guarded and bool(super().has_change_permission(request, obj))

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # Deleting a schedule would delete every task that shares it.
        in_use = obj and obj.periodictask_set.exists()
        return not in_use and bool(super().has_delete_permission(request, obj))


for schedule in (CrontabSchedule, IntervalSchedule, ClockedSchedule, SolarSchedule):
    replace(schedule)(ScheduleAdmin)
