from flask import Response, request, send_file
from werkzeug.exceptions import RequestedRangeNotSatisfiable

from webapp.documents.results import OpenResult


def result_download(result: OpenResult) -> Response:
    """Always an attachment of no particular type, so that no browser renders it. It can be resumed."""
    response = send_file(
        result.stream,
        "application/octet-stream",
        as_attachment=True,
        download_name=result.filename,
        conditional=False,
        etag=result.sha256,
    )
    response.content_length = result.size
    response.headers["Cache-Control"] = "private, no-store"
    try:
        response.make_conditional(request, accept_ranges=True, complete_length=result.size)
    except RequestedRangeNotSatisfiable:
        result.stream.close()
        raise
    return response
