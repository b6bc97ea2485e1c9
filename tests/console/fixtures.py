import pytest
from django.contrib.auth.models import Group, User
from django.test import Client

from console import tokens
from groundwork.api import Scope


@pytest.fixture
def member(db):
    """Call it with a role (or "superuser", or "nobody") for a staff user of that name."""

    def get(role):
        user, new = User.objects.get_or_create(
            username=role, is_staff=True, is_superuser=role == "superuser"
        )
        if new:
            user.groups.set(Group.objects.filter(name=role))
        return user

    return get


@pytest.fixture
def session_of(member):
    def sign_in(role, **options):
        client = Client(**options)
        client.force_login(member(role))
        return client

    return sign_in


@pytest.fixture
def bearer_of(member):
    def client(role, **limits):
        secret = tokens.create(member(role), scope=Scope(**limits))
        return Client(headers={"Authorization": f"Bearer {secret}"})

    return client
