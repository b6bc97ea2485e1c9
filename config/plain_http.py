"""Lets people log in to a site that has no TLS, such as one on their own machine."""

from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse

Handler = Callable[[HttpRequest], HttpResponse]


def allow_cookies(get_response: Handler) -> Handler:
    """Drop the Secure flag where it would stop a cookie from ever coming back."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if settings.SITE_URL.startswith("http:") and not request.is_secure():
            for cookie in response.cookies.values():
                cookie["secure"] = False
        return response

    return middleware
