import sys

from sandbox.servers.base import Server, http_status


class Gateway(Server):
    """Runs the stand-in for Stripe, `sandbox.gateway`."""

    name = "gateway"
    webhook_url = ""

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.port}"

    @property
    def api_key(self) -> str:
        return f"sk_test_{self.password}"

    @property
    def webhook_secret(self) -> str:
        return f"whsec_{self.password}"

    @property
    def settings(self) -> dict[str, str]:
        return {
            "STRIPE_API_BASE": self.url,
            "STRIPE_API_KEY": self.api_key,
            "STRIPE_WEBHOOK_SECRET": self.webhook_secret,
        }

    def ready(self) -> bool:
        return http_status(self.port, "/healthz") == 200

    def prepare(self) -> list[str]:
        return [
            *(sys.executable, "-m", "sandbox.gateway", "--port", str(self.port)),
            *("--ledger", str(self.folder / "ledger"), "--api-key", self.api_key),
            *("--webhook-url", self.webhook_url, "--webhook-secret", self.webhook_secret),
        ]
