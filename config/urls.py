from django.contrib import admin
from django.urls import include, path

from console.api.root import api, modules

urlpatterns = [
    path("admin/", admin.site.urls),
    path("api/v1/", api.urls),
    *(path("", include(module)) for module in modules("urls")),
]
