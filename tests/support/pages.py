"""Reads a page as a person would."""

import html
import re

HTMX = {"HX-Request": "true"}


def text_of(response, status=200):
    assert response.status_code == status, response.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def links_of(response, pattern=""):
    links = [html.unescape(link) for link in re.findall(r'href="([^"]*)"', response.text)]
    return [link for link in links if re.search(pattern, link)]


def rows_of(response):
    """The ids of a list's rows, in order."""
    return [int(row_id) for row_id in re.findall(r'<tr id="row-(\d+)"', response.text)]


def error_beside(response, field):
    assert response.status_code == 422
    found = re.search(
        rf'id="notes-{re.escape(field)}">\s*<p class="field-error">.*?</svg>(.*?)</p>', response.text
    )
    return found and html.unescape(found[1]).strip()


def press(client, path, **fields):
    """Posts as a button would, and gives the notice that the next page shows."""
    landed = client.post(path, data={"back": "/cases", **fields}, follow_redirects=True)
    return html.unescape(re.search(r'<div class="callout-text">(.*?)</div>', landed.text)[1])
