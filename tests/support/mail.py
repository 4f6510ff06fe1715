"""A real mail server on a free loopback port, which keeps what is sent to it and passes nothing on."""

import email
import email.policy
import time

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.rtsp import free_port

PASSWORD = "s3cret"


class MailServer:
    """`refusals` has the reply for each recipient that it refuses. `taken` has (recipients, message)."""

    def __init__(self, most_bytes=10_000_000):
        self.port, self.delay, self.refusals, self.taken, self.logins = free_port(), 0.0, {}, [], set()
        self._controller = Controller(
            self,
            hostname="127.0.0.1",
            port=self.port,
            server_hostname="localhost",
            ready_timeout=30,
            authenticator=self._log_in,
            auth_require_tls=False,
            data_size_limit=most_bytes,
        )

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    def url(self, *names, password=PASSWORD):
        """For Apprise."""
        to = ",".join(f"{name}@example.com" for name in names)
        return f"mailto://me:{password}@127.0.0.1:{self.port}?mode=insecure&from=camera@example.com&to={to}"

    def _log_in(self, server, session, envelope, mechanism, login):
        self.logins.add(session.peer)  # one for each connection
        return AuthResult(success=login.password.decode() == PASSWORD, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if refusal := self.refusals.get(address.partition("@")[0]):
            return refusal
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        names = [address.partition("@")[0] for address in envelope.rcpt_tos]
        self.taken.append((names, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        time.sleep(self.delay)
        return "250 OK"
