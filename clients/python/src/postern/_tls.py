import logging
import os
import ssl
import threading
from pathlib import Path

import grpc

# The same authority signs every decider's certificate, so only this name tells the gateway from them.
_GATEWAY_NAME = "gateway.postern.dev"

_log = logging.getLogger("postern")


class CertificateDir:
    """A mounted Secret. It is read at each handshake, which is rare and never stale."""

    def __init__(self, folder: str) -> None:
        try:
            os.listdir(folder)
        except OSError as error:
            raise OSError(f"--tls-dir: {folder}: {error.strerror}") from None
        self._folder = Path(folder)
        self._lock = threading.Lock()
        self._loaded: list[bytes] = []
        self._problem = ""  # the last one logged

    def credentials(self) -> grpc.ServerCredentials | None:
        """None while the folder holds no usable certificate."""
        first = self._reload()
        return first and grpc.dynamic_ssl_server_credentials(first, self._reload, require_client_authentication=True)

    def _reload(self) -> grpc.ServerCertificateConfiguration | None:
        """Returns the files if they are new and sound. None keeps the last good ones in use."""
        with self._lock:
            try:
                files = [(self._folder / name).read_bytes() for name in ("tls.crt", "tls.key", "ca.crt")]
                if files == self._loaded:
                    return None
                probe = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                probe.load_cert_chain(self._folder / "tls.crt", self._folder / "tls.key", password="")
                probe.load_verify_locations(self._folder / "ca.crt")
            except OSError as error:
                if self._problem != str(error):
                    self._problem = str(error)
                    _log.warning("certificates not loaded dir=%s error=%r", self._folder, self._problem)
                return None
            self._loaded, self._problem = files, ""
            _log.info("certificates loaded dir=%s", self._folder)
            certificate, key, authorities = files
            return grpc.ssl_server_certificate_configuration([(key, certificate)], authorities)


def require_gateway(context: grpc.ServicerContext) -> None:
    """Runs after the handshake has verified the chain and its usage. A wildcard name is not enough."""
    if _GATEWAY_NAME.encode() not in context.auth_context().get("peer_dns", ()):
        context.abort(grpc.StatusCode.UNAUTHENTICATED, f"the caller has no client certificate for {_GATEWAY_NAME}")
