import io
import json

from tests.support.callbacks import SECRET, Signed, smartpdf, timestamped_signature
from tests.support.crawl import crawl
from webapp.sandbox import Sandbox, sample_pdf
from webapp.worker import working

MARKUP = '<b hx-get="x">"\'><td>'
TOKEN = "a-link-token-to-mask"


def test_markup_stays_text_and_tokens_stay_masked_wherever_a_link_leads(app, client, api, make_handler):
    outside = f"{MARKUP} http://127.0.0.1:1/file?token={TOKEN}"
    handler = make_handler((500, {"X-Note": outside}, outside.encode()))
    caseless = json.dumps({"id": MARKUP, "type": MARKUP}).encode()
    with Sandbox() as sandbox, working(app):
        api.add_source(provider="smartpdf", api_key=sandbox.smartpdf_key, api_base_url=sandbox.smartpdf_url)
        api.add_source("billing", "stripe")
        api.post("/destinations", {"name": "crm", "url": handler.url, "retry_delays": []})
        api.accept(smartpdf("failed", name=MARKUP, error_message=outside))
        api.accept(Signed(caseless, {"Stripe-Signature": timestamped_signature(caseless, SECRET)}), "billing")
        file = (io.BytesIO(sample_pdf("x")), "<b hx-get=x> stuck.pdf")
        api.post(
            "/submissions", data={"source": "docs", "operation": "ocr", "reference": MARKUP, "file": file}
        )
        api.post("/redeliveries", {"filter": {"q": MARKUP}})
        api.wait_for("/deliveries", 4, status="failed")
        api.wait_for("/incidents", kind="cases_failed")

    visits = crawl(
        app, client, ["/", "/cases/1", "/events/2", "/deliveries/1", "/deliveries/2", "/search?q=hx"]
    )
    assert [visit for visit in visits if visit.status >= 400] == []
    assert [visit.path for visit in visits if "<b hx-get" in visit.text or TOKEN in visit.text] == []
    showing = {visit.path for visit in visits if "&lt;b hx-get" in visit.text}
    assert {"/reports", "/deliveries", "/deliveries/2", "/redeliveries", "/submissions"} <= showing
