from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from django.apps import apps
from django.http import Http404
from django.utils.module_loading import module_has_submodule
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError

from console.api.auth import identify
from groundwork.api.errors import explain
from groundwork.api.parsing import StrictParser

APPS = ["scheduler", "streaming", "payments", "ingest", "outbox"]


def modules(name: str) -> Iterator[ModuleType]:
    for app in map(apps.get_app_config, APPS):
        if module_has_submodule(app.module, name):
            yield import_module(f"{app.name}.{name}")


api = NinjaAPI(
    title="Showrunner", version="1", urls_namespace="api", auth=identify, parser=StrictParser()
)
for kind in (Exception, Http404, HttpError, ValidationError):
    api.add_exception_handler(kind, explain)
for module in modules("api"):
    if hasattr(module, "router"):
        api.add_router("", module.router)
