"""Which addresses a URL given by a user may lead to."""

import re
import socket
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import unquote, urlsplit

import httpx

from showrunner.core.errors import Refused
from showrunner.outbox.conf import setting

ORIGIN = re.compile(r"https?://[^/?#]*", re.IGNORECASE | re.ASCII)
MALFORMED = "A URL begins with http:// or https:// and a host, and has no spaces or line breaks."
NAT64 = ip_network("64:ff9b::/96")
# Not public, though some versions of Python say that they are.
NOT_PUBLIC = [ip_network(cidr) for cidr in ("192.0.0.0/24", "fec0::/10", "2001::/32")]


def is_allowed(text: str) -> bool:
    """Whether an IP address is public, or in OUTBOX_ALLOWED_NETWORKS."""
    return _is_allowed(text, tuple(setting("OUTBOX_ALLOWED_NETWORKS")))


@lru_cache(maxsize=1024)
def _is_allowed(text: str, allowed_networks: tuple[str, ...]) -> bool:
    address = _unwrapped(ip_address(text))
    if any(address in ip_network(cidr, False) for cidr in allowed_networks):
        return True
    special = address.is_multicast or address.is_reserved
    return address.is_global and not special and not any(address in each for each in NOT_PUBLIC)


def check_url(text: str) -> None:
    """Refuse what the text alone shows to be wrong. Names are resolved at each connection."""
    origin = ORIGIN.match(text)
    if not origin or " " in text or not text.isprintable():
        raise Refused(MALFORMED)
    _check_origin(origin[0], tuple(setting("OUTBOX_ALLOWED_NETWORKS")))


# Jobs are made by the thousand for one host. The networks are an argument to be part of the key.
@lru_cache(maxsize=1024)
def _check_origin(origin: str, allowed_networks: tuple[str, ...]) -> None:
    try:
        url = httpx.URL(origin)
        host = url.raw_host.decode()
        host.encode("idna")
    except (httpx.InvalidURL, ValueError) as error:
        raise Refused(f"That is not a valid URL: {error}") from None
    if not host:
        raise Refused(MALFORMED)
    if url.port is not None and not 0 < url.port < 65536:
        raise Refused("A port is between 1 and 65535.")
    if f".{host}".rstrip(".").endswith(".localhost"):
        check(host, ["127.0.0.1"])
    try:
        # Reads every spelling of an address that a connection would, such as 0x7f.1.
        resolve(host, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        return


def masked(target: str) -> str:
    """A URL as far as its host. Services such as Slack keep a secret in the path or the query."""
    origin = ORIGIN.match(target)
    return f"{origin[0]}/…" if origin and target[origin.end() :].strip("/") else target


def scrubbed(answer: str, url: str) -> str:
    """A receiver's answer without the path and the query, which error pages like to repeat."""
    parts = urlsplit(url)
    for lead, secret in ("?", parts.query), ("/", parts.path.strip("/")):
        for spelling in {secret, unquote(secret)} - {""}:
            answer = answer.replace(lead + spelling, f"{lead}…")
    return answer


def resolve(host: str, *, flags: int = 0) -> list[str]:
    """The host's addresses. Refused unless every one of them is allowed."""
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=flags)
    addresses = list(dict.fromkeys(str(info[4][0]) for info in found))
    check(host, addresses)
    return addresses


def check(host: str, addresses: list[str]) -> None:
    for address in addresses:
        if not is_allowed(address):
            where = host if host == address else f"{host} ({address})"
            raise Refused(
                f"{where} is a private, loopback, link-local or reserved address. "
                "To allow it, add its network to OUTBOX_ALLOWED_NETWORKS."
            )


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address that an IPv6 address stands for, if any."""
    if isinstance(address, IPv4Address):
        return address
    if address in NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address
