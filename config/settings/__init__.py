"""Settings, one module per subject. Values come from the environment."""

from config.settings.base import *  # noqa: F403
from config.settings.billing import *  # noqa: F403
from config.settings.console import *  # noqa: F403
from config.settings.events import *  # noqa: F403
from config.settings.ingest import *  # noqa: F403
from config.settings.scheduler import *  # noqa: F403
