"""Which certificates a source accepts."""

import hashlib
import re
import socket
import ssl
from collections.abc import Callable
from functools import cached_property
from urllib.parse import urlsplit

from streamproc.errors import ConfigError
from streamproc.sources.base import SourceOptions
from streamproc.sources.faults import Untrusted
from streamproc.sources.locations import redact

_OUTDATED = ("PROTOCOL", "DH_KEY_TOO_SMALL", "LEGACY_RENEGOTIATION")  # in OpenSSL's reasons
_LEGACY_SERVER_CONNECT = 0x4  # Python names this option from 3.12


class TlsPolicy:
    """Makes TLS connections, and returns one only after its certificate has been accepted."""

    def __init__(self, url: str, options: SourceOptions) -> None:
        self._name, self._host, self._ca = redact(url), urlsplit(url).hostname, options.ca
        self.checks = bool(options.verify or options.ca or options.fingerprint)
        self.pin = (options.fingerprint or "").lower().removeprefix("sha256:").replace(":", "")
        if options.fingerprint is not None and not re.fullmatch("[0-9a-f]{64}", self.pin):
            raise ConfigError("a fingerprint is sha256: and then 64 hexadecimal digits")
        try:
            if self._ca:
                self._strict.cert_store_stats()
        except OSError as error:
            cause = "expected a PEM file" if isinstance(error, ssl.SSLError) else error.strerror
            raise ConfigError(f"cannot use the ca {self._ca}: {cause}") from None

    def connect(self, host: str, dial: Callable[[], socket.socket]) -> ssl.SSLSocket:
        """A pinned camera must show its own certificate. Any other host may show an authority's."""
        why = "it is not the one that was trusted before, so the camera or its certificate has been replaced"
        if self.checks and not (self.pin and host.lower() == self._host):
            try:
                return self._strict.wrap_socket(dial(), server_hostname=host)
            except ssl.SSLCertVerificationError as error:
                why = error.verify_message.rstrip(".")
            except ssl.SSLError as error:
                if not any(word in str(error.reason) for word in _OUTDATED):
                    raise
                why = "its encryption is outdated"
        link = self._lenient.wrap_socket(dial(), server_hostname=host)
        seen = hashlib.sha256(link.getpeercert(binary_form=True) or b"").hexdigest()
        if not self.checks or seen == self.pin:
            return link
        link.close()
        whose = self._name if host.lower() == self._host else f"{self._name} leads to {host}, which"
        raise Untrusted(
            f"{whose} has a certificate that is not trusted: {why}. If it is your camera, trust it with "
            f"--fingerprint sha256:{seen} or with this line beside the source's `uri`: "
            f"fingerprint: sha256:{seen}",
            why,
            f"sha256:{seen}",
        )

    @cached_property
    def _strict(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self._ca)
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN  # `ca` may be the camera's own certificate
        context.set_ciphers("DEFAULT:@SECLEVEL=2")  # Python's own list lacks RSA key exchange
        return context

    @cached_property
    def _lenient(self) -> ssl.SSLContext:
        """This context accepts any certificate, and whatever encryption an old camera has."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
        context.options |= _LEGACY_SERVER_CONNECT
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        return context
