import argparse
from contextlib import suppress
from pathlib import Path

from sandbox.gateway.server import Server


def main() -> None:
    parser = argparse.ArgumentParser("python -m sandbox.gateway", description=Server.__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--ledger", type=Path, required=True, help="kept across restarts")
    parser.add_argument("--api-key", required=True)
    parser.add_argument("--webhook-url", default="")
    parser.add_argument("--webhook-secret", default="")
    options = parser.parse_args()
    server = Server(
        (options.host, options.port),
        options.ledger,
        options.api_key,
        options.webhook_url,
        options.webhook_secret,
    )
    print(f"The stand-in gateway listens on {server.url}", flush=True)
    with server, suppress(KeyboardInterrupt):
        server.serve_forever()


main()
