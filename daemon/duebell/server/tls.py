"""The certificate that TCP listeners show."""

import ssl

from duebell.config import Tls
from duebell.errors import ConfigError


def new_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        for key, path in (("cert_file", tls.cert_file), ("key_file", tls.key_file)):
            try:
                path.open("rb").close()
            except OSError as error:
                raise ConfigError(f"tls.{key}: cannot read {path}: {error.strerror}") from None
        # Without a password, OpenSSL would ask the terminal for one.
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")
    except OSError:
        raise ConfigError(
            "tls: expected a PEM certificate and the unencrypted key that goes with it"
        ) from None
    return context


class Certificate:
    """`listening` stays for the life of the sockets, and hands each handshake to the latest context."""

    def __init__(self, tls: Tls) -> None:
        self.listening = self.latest = new_context(tls)
        self.listening.sni_callback = self._choose

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = self.latest
