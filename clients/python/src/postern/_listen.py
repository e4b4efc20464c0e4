import ipaddress
import os
import socket
import stat
from urllib.parse import urlsplit


class Port:
    """An address that this process holds until gRPC takes it over."""

    def __init__(self, address: str) -> None:
        """Opens HOST:PORT or unix:///PATH."""
        path = address.removeprefix("unix://")
        try:
            self._socket = _listen_unix(path) if path and path != address else _listen_tcp(address)
        except OSError as error:
            raise OSError(f"listen on {address}: {error.strerror or error}") from None
        self.address, self.is_local = address, True
        if self._socket.family != socket.AF_UNIX:
            host, port = self._socket.getsockname()[:2]
            self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
            self.is_local = ipaddress.ip_address(host).is_loopback

    def turn_away(self, seconds: float) -> None:
        """Waits for a caller and hangs up, which satisfies a TCP probe."""
        self._socket.settimeout(seconds)
        try:
            self._socket.accept()[0].close()
        except (TimeoutError, ConnectionError):
            return

    def close(self) -> None:
        self._socket.close()


def _listen_tcp(address: str) -> socket.socket:
    try:
        parts = urlsplit("//" + address)
        host, port = parts.hostname, parts.port
    except ValueError:
        port = None
    if port is None or parts.netloc != address:
        raise ValueError(f'address "{address}" is neither HOST:PORT nor unix:///PATH')
    if not host and socket.has_dualstack_ipv6():
        return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
    family, *_, place = min(found, key=lambda candidate: candidate[0] != socket.AF_INET)
    return socket.create_server(place, family=family)


def _listen_unix(path: str) -> socket.socket:
    """Replaces a socket file that a dead process left, but never a live socket or another kind of file."""
    if os.path.lexists(path):
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise OSError("a file that is not a socket is in the way")
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            try:
                probe.connect(path)
            except ConnectionRefusedError:
                os.remove(path)
            else:
                raise OSError("another process is serving it")
    return socket.create_server(path, family=socket.AF_UNIX)
