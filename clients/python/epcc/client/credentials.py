"""How a robot checks the server, and proves who it is."""

import json
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import grpc

OPTIONS = [
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel would sit out an earlier one's reconnect back-off
    # Where a name has several addresses, robots spread over them.
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"pick_first": {"shuffleAddressList": True}}]})),
]


@dataclass(frozen=True)
class Credentials:
    """Files are PEM, apart from the token's. They are read for each new stream, so they can be replaced at any time."""

    tls: bool = False  # check the server against the public authorities; any of the next three implies TLS too
    ca: Path | str | None = None  # the server's authority, in their place
    certificate: Path | str | None = None  # the robot's own, for mutual TLS
    key: Path | str | None = None
    token: str | None = field(default=None, repr=False)
    token_file: Path | str | None = None

    def check(self, address: str) -> None:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("Mutual TLS needs both a certificate and its key.")
        secure, token = self.secure(), self.metadata()
        if token and not (secure or _is_loopback(address)):
            raise ValueError(f"A token is never sent to {address} in the clear. Give the server's ca, or tls=True.")

    def secure(self) -> grpc.ChannelCredentials | None:
        files = [Path(path).read_bytes() if path else None for path in (self.ca, self.key, self.certificate)]
        return grpc.ssl_channel_credentials(*files) if self.tls or any(files) else None

    def channel(self, address: str) -> grpc.Channel:
        if secure := self.secure():
            return grpc.secure_channel(address, secure, OPTIONS)
        # A proxy would take a token that is meant for loopback off this machine.
        return grpc.insecure_channel(address, [*OPTIONS, ("grpc.enable_http_proxy", int(not self.metadata()))])

    def metadata(self) -> tuple[tuple[str, str], ...]:
        token = (Path(self.token_file).read_text("utf-8-sig") if self.token_file else self.token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("A token is one line of ASCII, as `epcc token` prints it.")
        return (("authorization", f"Bearer {token}"),) if token else ()


def _is_loopback(address: str) -> bool:
    host = urlsplit(f"//{address}").hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
