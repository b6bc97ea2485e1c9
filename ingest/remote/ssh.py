"""Logging in to a partner's server, with each way of failing put into words."""

import logging
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import cast

import paramiko
from django.conf import settings
from paramiko.ssh_exception import IncompatiblePeer

from ingest.errors import Disconnected, PartnerError
from ingest.models import Partner
from ingest.remote import keys
from ingest.remote.buffers import Inbox, Wire
from ingest.remote.sftp import WINDOW, Session
from showrunner.core.encryption import unseal
from showrunner.core.errors import Refused

# AES-GCM needs no separate MAC, which halves the work for each packet.
FAST_CIPHERS = ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com")

# Someone is waiting at a form.
LONGEST_FETCH_SECONDS = 10

# paramiko logs a traceback for each failure that `connect` already reports in a sentence.
WIRE_LOG = logging.getLogger("ingest.ssh.wire")
WIRE_LOG.setLevel(logging.CRITICAL)

# By a word of paramiko's complaint: what the server offers, and what it should.
OUTDATED = {
    "host key": (
        "signs only with SHA-1 (ssh-rsa) or DSA",
        "rsa-sha2-256 for its RSA key, or an Ed25519 or ECDSA host key",
    ),
    "kex": ("has only outdated key exchanges", "curve25519-sha256 or ecdh-sha2-nistp256"),
    "ciphers": ("has only outdated ciphers", "aes128-gcm@openssh.com or aes128-ctr"),
    "macs": ("has only outdated MACs", "hmac-sha2-256"),
}


def connect(partner: Partner) -> Session:
    timeout = settings.INGEST_TIMEOUT_SECONDS
    with _opening(partner.host, partner.port, timeout) as transport:
        _handshake(transport, partner, timeout)
        _log_in(transport, partner)
        return _start_sftp(transport, cast(Wire, transport.sock).inbox, timeout)


def fetch_host_key(host: str, port: int) -> paramiko.PKey:
    """The key that a server shows. Nothing vouches for it until a person has compared it."""
    timeout = min(settings.INGEST_TIMEOUT_SECONDS, LONGEST_FETCH_SECONDS)
    with _opening(host, port, timeout) as transport, closing(transport):
        return _exchange_keys(transport, timeout)


@contextmanager
def _opening(host: str, port: int, timeout: float) -> Iterator[paramiko.Transport]:
    """A new connection, which stays open unless the block fails."""
    address = f"{host}:{port}"
    try:
        plain = socket.create_connection((host, port), timeout)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Disconnected(f"Cannot reach {address}: {cause}.") from None
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    wire = Wire(plain)
    transport = paramiko.Transport(cast(socket.socket, wire), default_window_size=4 * WINDOW)
    with ExitStack() as on_failure:
        on_failure.callback(wire.close)
        on_failure.callback(transport.close)
        try:
            yield transport
        except Refused as error:
            raise PartnerError(str(error)) from None
        except IncompatiblePeer as error:
            raise PartnerError(f"No SFTP session with {address}: {_explain(error)}") from None
        except (paramiko.SSHException, OSError, EOFError) as error:
            cause = str(error) or "the server closed the connection"
            raise Disconnected(f"No SFTP session with {address}: {cause}.") from None
        on_failure.pop_all()


def _explain(error: IncompatiblePeer) -> str:
    for word, (cause, remedy) in OUTDATED.items():
        if word in str(error):
            return f"the server {cause}, which is not safe. Ask the partner to enable {remedy}."
    return f"{error}."


def _handshake(transport: paramiko.Transport, partner: Partner, timeout: float) -> None:
    pinned = keys.host_key(partner.host_key)
    options = transport.get_security_options()
    options.ciphers = sorted(options.ciphers, key=lambda name: name not in FAST_CIPHERS)
    # A server has a key of each type: ask for the one that is pinned.
    family = "rsa" if pinned.get_name() == "ssh-rsa" else pinned.get_name()
    options.key_types = sorted(options.key_types, key=lambda name: not name.startswith(family))
    shown = _exchange_keys(transport, timeout)
    if shown.asbytes() != pinned.asbytes():
        raise PartnerError(
            f"The host key has changed, so no login was sent. The server shows "
            f"{keys.public_text(shown)} ({shown.fingerprint}), not {pinned.fingerprint}. "
            "Pin the new key once the partner has confirmed it."
        )


def _exchange_keys(transport: paramiko.Transport, timeout: float) -> paramiko.PKey:
    transport.set_log_channel(WIRE_LOG.name)
    transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = timeout
    transport.start_client(timeout=timeout)
    try:
        return transport.get_remote_server_key()
    except paramiko.SSHException:
        raise TimeoutError(f"no answer in {timeout:g} s") from None


def _log_in(transport: paramiko.Transport, partner: Partner) -> None:
    password = unseal(partner.sealed_password) if partner.sealed_password else ""
    tried = []
    if partner.sealed_key:
        tried.append("key")
        with suppress(paramiko.AuthenticationException):
            key = keys.private_key(unseal(partner.sealed_key))
            transport.auth_publickey(partner.user, key)
    # Some servers want a key and then a password.
    if password and transport.is_active() and not transport.is_authenticated():
        tried.append("password")
        with suppress(paramiko.AuthenticationException):
            _send_password(transport, partner.user, password)
    if not transport.is_active():
        raise EOFError("the server closed the connection during login")
    if not transport.is_authenticated():
        raise PartnerError(
            f"Authentication failed: the server refused the {' and the '.join(tried) or 'login'} "
            f"of user {partner.user}."
        )


def _send_password(transport: paramiko.Transport, user: str, password: str) -> None:
    def answer(title: str, instructions: str, prompts: Sequence[tuple[str, bool]]) -> list[str]:
        questions.extend(prompt.strip()[:100] for prompt, _ in prompts)
        return [password if len(questions) == 1 else ""] * len(prompts)

    questions: list[str] = []
    try:
        transport.auth_password(user, password, fallback=False)
    except paramiko.BadAuthenticationType as error:
        if "keyboard-interactive" not in error.allowed_types:
            raise
        with suppress(paramiko.AuthenticationException):
            transport.auth_interactive(user, answer)
    if len(questions) > 1 and not transport.is_authenticated():
        raise PartnerError(
            f"Authentication failed: the server asks for more than a password ({questions[-1]!r}). "
            "Ask the partner for a login by key."
        )


def _start_sftp(transport: paramiko.Transport, inbox: Inbox, timeout: float) -> Session:
    channel = transport.open_session(max_packet_size=256 * 1024, timeout=timeout)
    inbox.serve(channel)
    channel.settimeout(timeout)

    def give_up() -> None:
        transport.close()
        channel.event.set()  # One that closed just as the request was made will never set it.

    # paramiko would wait for ever for the answer to this request.
    watchdog = threading.Timer(timeout, give_up)
    watchdog.start()
    try:
        channel.invoke_subsystem("sftp")
    finally:
        watchdog.cancel()
    return Session(channel)
