"""Jobs that run commands or make HTTP requests."""

from config.settings.environment import env

SCHEDULER_ALLOW_COMMANDS = env.bool("SCHEDULER_ALLOW_COMMANDS", default=False)
SCHEDULER_SIGNING_KEYS = env.list("SCHEDULER_SIGNING_KEYS", default=[])
