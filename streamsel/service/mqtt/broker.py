"""Where the broker is, and how to prove who we are."""

import ipaddress
import os
import re
import ssl
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec

from streamsel.service.errors import ConfigError

_USUAL_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
_ADDRESS = r"([\w-]{1,63}(\.[\w-]{1,63})*|\[[\da-f:]+\])(:\d{1,5})?"
_URL = re.compile(rf"mqtts?://{_ADDRESS}/?|wss?://{_ADDRESS}(/[\w./~-]*)?")


class Broker(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How to reach a broker. It has the keys of a config's `[broker]` table.

    Parameters
    ----------
    url
        With the scheme mqtt or ws, or mqtts or wss for TLS.
    prefix
        The first levels of every topic.
    protocol, keepalive
        The version of MQTT, and the seconds between signs of life.
    client_id
        The daemon's id. A client takes it as the start of its own.
    retain
        False for a broker of version 3.1.1 that has no retained messages.
    username, password_env, password_file
        The password is read from that variable or file.
    plaintext_password
        Allows a password without TLS to another machine.
    ca_file, cert_file, key_file
        The authority to trust, and a client certificate.

    Examples
    --------
    >>> Broker("mqtts://broker.example", username="worker", password_env="MQTT_PASSWORD").port
    8883
    """

    url: str = "mqtt://127.0.0.1:1883"
    prefix: str = "streamsel"
    protocol: Literal["5", "3.1.1"] = "5"
    keepalive: Annotated[int, msgspec.Meta(ge=1, le=65_535)] = 30
    client_id: Annotated[str, msgspec.Meta(pattern=r"\A[\w.-]{1,64}\Z")] | None = None
    retain: bool = True
    username: str | None = None
    password_env: str | None = None
    password_file: str | None = None
    plaintext_password: bool = False
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    def __post_init__(self) -> None:
        # No message repeats the url, which might hold a password.
        if "@" in self.url:
            raise ValueError("url cannot hold credentials: use username, and password_env")
        if not _URL.fullmatch(self.url):
            raise ValueError(
                "url must be mqtt://HOST[:PORT] or ws://HOST[:PORT][/PATH], or mqtts or wss for TLS"
            )
        if not 0 < self.port < 65_536:
            raise ValueError("url must have a port from 1 to 65535")
        if not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", self.prefix) or len(self.prefix) > 200:
            raise ValueError("prefix must be topic levels of letters, digits, '.', '_' and '-'")
        if not self.secure and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError("ca_file, cert_file and key_file need an mqtts:// or wss:// url")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.password_env and self.password_file:
            raise ValueError("give password_env or password_file, not both")
        if self.password_env or self.password_file:
            if not self.username:
                raise ValueError("a password needs a username")
            if not (self.secure or self.plaintext_password or _is_loopback(self.host)):
                raise ValueError(
                    "the password would cross the network unencrypted: "
                    "use an mqtts:// or wss:// url, or set plaintext_password = true"
                )

    @property
    def secure(self) -> bool:
        return self.url.startswith(("mqtts", "wss"))

    @property
    def websocket_path(self) -> str | None:
        return (urlsplit(self.url).path or "/mqtt") if self.url.startswith("ws") else None

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        url = urlsplit(self.url)
        return _USUAL_PORTS[url.scheme] if url.port is None else url.port

    def password(self) -> str | None:
        if self.password_env:
            if self.password_env not in os.environ:
                raise ConfigError("broker.password_env: no environment variable has that name")
            return os.environ[self.password_env]
        try:
            return self.password_file and Path(self.password_file).read_text("utf-8-sig").rstrip(
                "\n"
            )
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            raise ConfigError(f"broker.password_file cannot be read: {cause}") from None

    def tls_context(self) -> ssl.SSLContext | None:
        if not self.secure:
            return None
        key = "ca_file"
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                key = "cert_file or key_file"
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except (OSError, ValueError) as error:
            raise ConfigError(f"broker.{key} cannot be loaded: {error}") from None
        return context


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
