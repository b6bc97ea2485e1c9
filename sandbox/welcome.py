"""The admin login of a running sandbox, and the addresses that it prints."""

import os

from django.contrib.auth import get_user_model

from sandbox.servers import Server
from sandbox.services import ADMIN, BUCKET, Services
from sandbox.stack import Stack


def create_admin(services: Services) -> None:
    """Only where there is no administrator yet: the database may be someone's own."""
    users = get_user_model().objects
    if not users.filter(is_superuser=True).exists() and not users.filter(username=ADMIN).exists():
        users.create_superuser(ADMIN, password=services.password)


def addresses(stack: Stack) -> str:
    services, sftp = stack.services, stack.services.sftp
    login = f"{ADMIN} / {services.password}"
    admin = get_user_model().objects.filter(username=ADMIN).first()
    known = admin is not None and admin.check_password(services.password)
    rows = {
        "Admin": f"{stack.web.url}/admin/  (login: {login if known else 'your own'})",
        "Flower": f"{stack.flower.url}/  (login: {login})",
        "Database": _ours(services.postgres, "DATABASE_URL"),
        "Redis": _ours(services.valkey, "REDIS_URL"),
        "Gateway": _ours(services.gateway, "STRIPE_API_KEY", " (a stand-in for Stripe)"),
        "S3": _ours(services.minio, "INGEST_BUCKET", f" (bucket {BUCKET})"),
        "SFTP": f"{sftp.user}@{sftp.host}:{sftp.port}, serving {sftp.root}",
        "  key file": str(sftp.key_file),
        "  host key": sftp.host_key,
        "Logs": str(stack.fleet.logs),
    }
    return "\n".join(f"  {name:<11} {value}" for name, value in rows.items())


def _ours(server: Server | None, setting: str, note: str = "") -> str:
    if server:
        return f"{server.host}:{server.port}{note}"
    if os.environ.get(setting):
        return f"yours, from {setting}"
    return f"none: set {setting}, or pass --stand-ins if no customer or partner here is real"
