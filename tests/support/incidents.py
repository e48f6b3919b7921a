"""Uses an incident's buttons as a browser would."""

import html
import re

from werkzeug.datastructures import MultiDict


def summaries(incidents):
    return [incident["summary"] for incident in incidents]


def click(client, incident, label):
    """Follows the link, or posts the form, that the incident's page has under this label."""
    page = client.get(f"/attention/{incident['id']}").text
    if link := re.search(rf'<a class="button[^"]*" href="([^"]*)">{label}</a>', page):
        answer = client.get(html.unescape(link[1]))
    else:
        (form,) = [
            form for form in re.findall(r"<form.*?</form>", page, re.S) if f">{label}</button>" in form
        ]
        fields = re.findall(r'<input type="hidden" name="([^"]*)" value="([^"]*)"', form)
        data = MultiDict([(name, html.unescape(value)) for name, value in fields])
        answer = client.post(re.search(r'action="([^"]*)"', form)[1], data=data, follow_redirects=True)
    assert answer.status_code == 200, answer.text
    return answer
