"""An email channel, against a real SMTP server on loopback."""

import asyncio
import threading
from datetime import timedelta
from email import message_from_bytes, policy

import pytest
from aiosmtpd.smtp import SMTP

from tests.support.pages import text_of

pytestmark = pytest.mark.parametrize("database", ["sqlite"])


class Mailbox:
    def __init__(self):
        self.mails, self.answer = [], "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.answer.startswith("2"):
            self.mails.append(
                (envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default))
            )
        return self.answer


@pytest.fixture
def mailbox(api):
    mailbox, loop = Mailbox(), asyncio.new_event_loop()
    listening = loop.create_server(lambda: SMTP(mailbox, hostname="localhost", loop=loop), "127.0.0.1", 0)
    server = loop.run_until_complete(listening)
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    url = f"mailto://127.0.0.1:{server.sockets[0].getsockname()[1]}?from=casehook@example.com&to=ops@example.com"
    api.add_source()
    api.post("/alert-channels", {"name": "mail", "url": url})
    yield mailbox
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    server.close()
    for task in asyncio.all_tasks(loop):
        task.cancel()
    loop.run_until_complete(server.wait_closed())
    loop.close()


def test_an_incident_and_its_end_arrive_as_plain_text_even_after_a_refusal(
    app, client, mailbox, trouble, resolve, later
):
    mailbox.answer = "451 Try again later"
    incident = trouble()
    assert mailbox.mails == []
    assert "Alerts to mail are failing" in text_of(client.get("/"))
    assert "The mail server refused the message (451)." in text_of(client.get("/settings/alerts"))

    mailbox.answer = "250 OK"
    later(timedelta(seconds=11))
    resolve(incident)

    (recipients, opening), (_, end) = mailbox.mails
    assert (recipients, opening.get_content_type()) == (["ops@example.com"], "text/plain")
    assert opening["Subject"] == "Casehook: 1 case rejected for quota at docs"
    assert "The account’s quota" in opening.get_content()
    assert opening.get_content().splitlines()[-1].endswith(f"/attention/{incident['id']}")
    assert end["Subject"].startswith("Casehook: Resolved by hand: 1 case")
    assert "are failing" not in text_of(client.get("/"))
