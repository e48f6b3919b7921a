"""A source at one of the sandbox's providers, seen from both sides."""

import io
from datetime import datetime

from tests.support.waiting import eventually
from webapp import clock
from webapp.documents.jobs import JOBS


class Provider:
    def __init__(self, api, sandbox, provider, name, hook_url, settings):
        self.account, self.name = getattr(sandbox, provider), name
        self._api, self._sandbox, self._hook_url = api, sandbox, hook_url
        self._secret = sandbox.smartpdf_secret
        access = {"api_key": self.account.key, "api_base_url": self.account.url, "secret": self._secret}
        api.add_source(name, provider, **access | settings)

    def job(self, fate="ok", name="report.pdf", **details):
        """A job that has gone as far as its fate lets it, and of which Casehook knows nothing."""
        return self.account.create_job(name, fate=fate, at_once=True, **details)

    def lost(self, fate="ok", name="report.pdf"):
        """A registered case whose callbacks never come. Gives the job and the case's path."""
        job = self.job(fate, f"silent-{name}", webhook_url=self._hook_url, secret=self._secret)
        self._sandbox.wait_until_idle()
        case = self._api.post("/cases", {"source": self.name, "external_id": job.id, "title": name})
        return job, f"/cases/{case['id']}"

    def heard(self, fate="ok", name="report.pdf"):
        """A case whose callbacks have all arrived."""
        job = self.job(fate, name, webhook_url=self._hook_url, secret=self._secret)
        self._sandbox.wait_until_idle()
        return job, f"/cases/{self._api.one('/cases', external_id=job.id)['id']}"

    def call_back(self, job):
        """Sends the job's last callback after all."""
        self.account.resend(job.id)
        self._sandbox.wait_until_idle()

    def calls(self, name="status"):
        calls = self._sandbox.record.calls
        return [call for call in calls if (call.provider, call.name) == (self.account.name, name)]


def polling_of(api, case):
    return api.get(f"{case}/follow-up")["polling"]


def result_of(api, case):
    return api.get(f"{case}/follow-up")["result"]


def seconds_until(moment):
    return (datetime.fromisoformat(moment) - clock.now()).total_seconds()


def wait_until_delivered(api):
    eventually(lambda: not api.items("/deliveries", status=["pending", "sending"]))


def upload(text, **fields):
    return {"file": (io.BytesIO(text.encode() if isinstance(text, str) else text), "cases.csv"), **fields}


def do_due_work(app):
    """Does all the polling and fetching that is due, in place of a worker, and then returns."""
    with app.app_context():
        while due := [job for job in reversed(JOBS) if job.has_work()]:
            for job in due:
                job.run()
