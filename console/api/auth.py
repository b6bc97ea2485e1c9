"""Who is calling: a token's user, or someone signed in to the admin."""

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from ninja.security import HttpBearer
from ninja.utils import check_csrf

from console import tokens
from groundwork.api import Scope


class Token(HttpBearer):
    def __call__(self, request: HttpRequest) -> Scope | None:
        if self.header in request.headers:
            found: Scope | None = super().__call__(request)
            return found
        if not request.user.is_staff:
            return None
        if check_csrf(request):
            raise PermissionDenied("A session must send the X-CSRFToken header. Or use a token.")
        return Scope()

    def authenticate(self, request: HttpRequest, token: str) -> Scope | None:
        found = tokens.authenticate(token)
        if not found:
            return None
        request.user = found.user
        return found.scope


identify = Token()
