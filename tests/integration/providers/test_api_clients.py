"""The API clients against the sandbox, which was written apart from them."""

import hashlib
import io
from dataclasses import replace
from ipaddress import ip_network

import pytest

from webapp import clock
from webapp.outbound import Policy, Upload
from webapp.providers import PROVIDERS
from webapp.providers.accessful.client import AccessfulOptions
from webapp.providers.api import (
    Account,
    KeyRefused,
    LinkExpired,
    Order,
    Outcome,
    RateLimited,
    ResultUnobtainable,
    Unavailable,
    UnknownCase,
)
from webapp.providers.base import SourceConfig
from webapp.sandbox import Behaviour, Sandbox, sample_pdf


class Client:
    def __init__(self, sandbox, name):
        self.sandbox, self.stand_in = sandbox, getattr(sandbox, name)
        self.provider, self.api = PROVIDERS[name], PROVIDERS[name].api
        url, key = getattr(sandbox, f"{name}_url"), getattr(sandbox, f"{name}_key")
        self.account = Account(url, key, self.provider.options_model(), Policy())
        self.operation = "compress" if self.api.operations else None

    def submit(self, **order):
        content = sample_pdf("report")
        order = Order(**{"operation": self.operation} | order)
        self.api.check_order(order.operation, order.parameters)
        self.api.check_file("отчёт.pdf", len(content), content, order.operation)
        return self.api.submit_file(
            self.account, Upload(io.BytesIO(content), len(content), "отчёт.pdf"), order
        )

    def ended(self, filename="ok.pdf"):
        return self.stand_in.create_job(filename, at_once=True).id

    def status(self, case_id):
        return self.api.status(self.account, case_id)

    def download(self, case_id, link=None, max_bytes=10**6):
        if link is None and self.api.has_result_links:
            link = self.api.fresh_link(self.account, case_id)
        sink = io.BytesIO()
        return self.api.download(self.account, case_id, link, sink, max_bytes), sink.getvalue()


@pytest.fixture
def sandbox():
    with Sandbox(Behaviour(speed=1000)) as sandbox:
        yield sandbox


@pytest.fixture(params=["accessful", "smartpdf"])
def client(request, sandbox):
    return Client(sandbox, request.param)


@pytest.fixture
def accessful(sandbox):
    return Client(sandbox, "accessful")


@pytest.fixture
def smartpdf(sandbox):
    return Client(sandbox, "smartpdf")


def test_a_document_goes_from_upload_to_result(client):
    case_id = client.submit().case_id
    client.sandbox.wait_until_idle()
    job, status = client.stand_in.job(case_id), client.status(case_id)
    assert (job.file_name, job.input_sha256) == (
        "отчёт.pdf",
        hashlib.sha256(sample_pdf("report")).hexdigest(),
    )
    assert (status.state, status.final) == ("completed", True)
    assert status.score == (job.score if client.api.has_score else None)
    file, content = client.download(case_id)
    assert (file.content_type, hashlib.sha256(content).hexdigest()) == ("application/pdf", job.result_sha256)


def test_a_good_key_is_told_from_a_bad_one(client):
    client.api.check_key(client.account)
    client.stand_in.refuse_key()
    with pytest.raises(KeyRefused):
        client.api.check_key(client.account)
    submitted = client.submit()
    assert (submitted.outcome, submitted.key_refused) == (Outcome.REFUSED, True)


@pytest.mark.parametrize("case_id", ["11111111-1111-4111-8111-111111111111", "..", "a b?c#é"])
def test_an_unknown_case_is_reported(client, case_id):
    with pytest.raises(UnknownCase):
        client.status(case_id)


def test_a_rate_limit_and_an_outage_are_told_apart(client):
    case_id = client.ended()
    client.stand_in.fail_next(429, retry_after=7)
    client.stand_in.fail_next(500)
    with pytest.raises(RateLimited) as caught:
        client.status(case_id)
    assert caught.value.retry_after == 7
    with pytest.raises(Unavailable, match="500"):
        client.status(case_id)


@pytest.mark.parametrize(
    ("filename", "state"), [("ok.pdf", "completed"), ("fail.pdf", "failed"), ("analyzer.pdf", "failed")]
)
def test_a_polled_status_becomes_the_callback_that_was_missed(client, filename, state):
    case_id = client.ended(filename)
    status = client.status(case_id)
    callback = client.api.callback_for(case_id, status, clock.now(), title=filename)
    fact = client.provider.read({}, callback.body, SourceConfig(None))
    assert (fact.case_id, fact.state, fact.final, fact.title, fact.flags) == (
        case_id,
        state,
        True,
        filename,
        0,
    )
    assert fact.type in client.provider.event_types
    assert b"null" not in callback.body
    assert (
        client.api.callback_for(case_id, status, clock.now().replace(year=2040)).fact.external_id
        == fact.external_id
    )


def test_a_status_without_a_callback_gets_no_invented_one(client):
    case_id = client.ended("waiting.pdf")
    status = client.status(case_id)
    assert (status.state, status.final, status.score) == ("queued", False, None)
    assert client.api.callback_for(case_id, status, clock.now()) is None


def test_a_lost_answer_is_unknown_and_billed_once(client):
    client.stand_in.lose_answer()
    assert client.submit().outcome is Outcome.UNKNOWN
    assert list(client.sandbox.record.billed.values()) == [1]


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (400, Outcome.REFUSED),
        (413, Outcome.REFUSED),
        (429, Outcome.RETRY_LATER),
        (500, Outcome.UNKNOWN),
        (503, Outcome.UNKNOWN),
    ],
)
def test_the_billed_calls_status_decides_the_outcome(client, status, outcome):
    client.stand_in.fail_next(status, call=client.stand_in.billed_calls[0])
    submitted = client.submit()
    assert (submitted.outcome, submitted.case_id) == (outcome, None)
    assert str(status) in submitted.message


def test_nothing_is_billed_if_the_caller_backs_out(client):
    def back_out():
        raise TimeoutError

    with pytest.raises(TimeoutError):
        client.submit(before_billing=back_out)
    assert not client.sandbox.record.billed


def test_a_blocked_api_address_is_refused(client):
    client.account = replace(client.account, policy=Policy((ip_network("127.0.0.0/8"),)))
    assert client.submit().outcome is Outcome.REFUSED
    assert not client.sandbox.record.calls


def test_a_result_over_the_cap_is_not_worth_another_try(client):
    with pytest.raises(ResultUnobtainable, match="larger"):
        client.download(client.ended(), max_bytes=10)


def test_accessful_takes_the_same_bytes_only_after_a_delete(accessful):
    first = accessful.submit()
    assert accessful.submit().outcome is Outcome.DUPLICATE
    accessful.api.delete(accessful.account, first.case_id)
    assert accessful.submit().outcome is Outcome.ACCEPTED


def test_accessful_fetches_a_url_or_says_why_not(accessful, smartpdf):
    url = smartpdf.api.fresh_link(smartpdf.account, smartpdf.ended()).url
    accessful.sandbox.configure(drop=1)
    order = Order(hook_url=accessful.sandbox.accessful_url, secret=accessful.api.generate_secret())
    job = accessful.stand_in.job(accessful.api.submit_url(accessful.account, url, "a.pdf", order).case_id)
    assert (job.webhook_url, job.secret) == (order.hook_url, order.secret)
    refused = accessful.api.submit_url(accessful.account, f"{url}x", "a.pdf", order)
    assert refused.outcome is Outcome.REFUSED
    assert url.partition("token=")[2] not in refused.message


def test_a_wrong_download_path_is_pointed_out(accessful):
    accessful.account = replace(accessful.account, options=AccessfulOptions(download_path="/file/{caseId}"))
    with pytest.raises(Unavailable, match="download path"):
        accessful.download(accessful.ended())


def test_smartpdfs_free_upload_may_be_tried_again(smartpdf):
    smartpdf.stand_in.fail_next(500, call="upload")
    assert smartpdf.submit().outcome is Outcome.RETRY_LATER


def test_smartpdfs_spent_balance_is_a_quota_outcome(smartpdf):
    smartpdf.stand_in.set_quota(0)
    assert smartpdf.submit().outcome is Outcome.QUOTA_EXCEEDED


def test_smartpdf_gets_the_operations_parameters(smartpdf):
    case_id = smartpdf.submit(operation="to-pdfa", parameters={"version": "3"}).case_id
    assert smartpdf.stand_in.job(case_id).parameters == {"version": "3"}


def test_an_expired_link_is_replaced_by_a_fresh_one(smartpdf):
    case_id = smartpdf.ended()
    link = smartpdf.api.fresh_link(smartpdf.account, case_id)
    callback = smartpdf.api.callback_for(case_id, smartpdf.status(case_id), clock.now(), link=link)
    assert (callback.fact.external_id, smartpdf.api.result_link(callback.body).url) == (
        f"{case_id}:task.done",
        link.url,
    )
    smartpdf.stand_in.expire_links()
    with pytest.raises(LinkExpired):
        smartpdf.download(case_id, link)
    assert smartpdf.download(case_id)[1].startswith(b"%PDF")


def test_a_free_account_gets_no_second_link(smartpdf):
    smartpdf.sandbox.configure(one_link=True)
    case_id = smartpdf.ended()
    smartpdf.download(case_id)
    with pytest.raises(ResultUnobtainable):
        smartpdf.download(case_id)
