from pathlib import Path

from django.contrib.auth.hashers import PBKDF2PasswordHasher
from hypothesis import HealthCheck, settings

# The fixtures in any tests/AREA/fixtures.py are there for every test.
pytest_plugins = [
    f"tests.{path.parent.name}.fixtures"
    for path in sorted(Path(__file__).parent.glob("*/fixtures.py"))
]

# Quick, and still a hash that a real web process accepts.
PBKDF2PasswordHasher.iterations = 1

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
