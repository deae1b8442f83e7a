"""The server's certificate, read again for new connections whenever its files change."""

import logging
import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

_log = logging.getLogger("epcc.security")


@dataclass(frozen=True)
class Tls:
    certificate: Path
    key: Path
    client_ca: Path | None = None  # robots must show a certificate from this authority

    def credentials(self) -> grpc.ServerCredentials:
        seen: tuple[bytes | None, ...] = self._read()

        def renewed() -> grpc.ServerCertificateConfiguration | None:
            nonlocal seen
            try:
                if seen != (files := self._read()):
                    seen = files
                    return self._configuration()
            except (OSError, ValueError) as error:  # as between the writing of a certificate and of its key
                _log.error("The earlier certificate stays in force", extra={"cause": str(error)})
            return None

        return grpc.dynamic_ssl_server_credentials(self._configuration(), renewed, bool(self.client_ca))  # type: ignore[arg-type]

    def _read(self) -> tuple[bytes, bytes, bytes | None]:
        return (
            self.key.read_bytes(),
            self.certificate.read_bytes(),
            self.client_ca.read_bytes() if self.client_ca else None,
        )

    def _configuration(self) -> grpc.ServerCertificateConfiguration:
        try:  # gRPC itself would only say that it cannot listen
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, self.key, password="")
            if self.client_ca:
                context.load_verify_locations(self.client_ca)
        except ssl.SSLError as error:
            raise ValueError(
                f"{self.certificate} and {self.key} must be a PEM certificate and its unencrypted key, and any client"
                f" authority PEM too ({error.reason or 'unreadable'})."
            ) from None
        key, certificate, client_ca = self._read()
        return grpc.ssl_server_certificate_configuration([(key, certificate)], client_ca)
