from contextlib import suppress
from typing import Any

from django.core.management import CommandParser

from sandbox.management.base import SandboxCommand


class Command(SandboxCommand):
    help = "Run everything on the sandbox's servers, until Ctrl-C."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--stand-ins",
            action="store_true",
            help="Start the stand-in gateway and S3 even for a database of your own.",
        )

    def handle(self, *, port: int | None, stand_ins: bool, **options: Any) -> None:
        from sandbox import welcome
        from sandbox.stack import Stack

        with suppress(KeyboardInterrupt), Stack(self.say) as stack:
            stack.start_servers(port=port, stand_ins=stand_ins)
            welcome.create_admin(stack.services)
            stack.start_product()
            self.say(f"\n{welcome.addresses(stack)}\n\nShowrunner is up. Ctrl-C stops it.")
            stack.supervise()
