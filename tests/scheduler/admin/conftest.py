import pytest


@pytest.fixture
def operator(session_of):
    return session_of("operator")
