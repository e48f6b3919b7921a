"""What we know of SmartPDF's operations. The list grows, so one that is not here is still sent."""

import json
import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from webapp.errors import InvalidInput
from webapp.providers.calls import check_pdf

_PDF_OPERATIONS = {
    "compress": "level: low, medium or high",
    "ocr": "languages: a list of rus, eng, deu or fra",
    "to-pdfa": 'version: "1", "2" or "3"',
    "repair": "",
    "flatten": "",
    "grayscale": "",
    "to-word": "",
    "to-excel": "layout: per-table or single-sheet",
    "to-markdown": "ocr: true or false",
    "to-jpg": "dpi: 72, 150 or 300",
    "protect": "user_password, owner_password",
    "unlock": "password",
}
_ENDINGS_TAKEN = {
    "word-to-pdf": (".doc", ".docx", ".odt", ".rtf"),
    "jpg-to-pdf": (".jpg", ".jpeg", ".png", ".webp", ".heic", ".heif", ".tif", ".tiff", ".bmp"),
}
OPERATIONS = _PDF_OPERATIONS | dict.fromkeys(_ENDINGS_TAKEN, "")

_TAKE_A_LIST = frozenset(
    {"merge", "jpg-to-pdf", "photo-to-pdf", "image-to-text", "compress-image", "resize-image", "rotate-image"}
    | {"heic-to-jpg", "png-to-jpg", "webp-to-jpg", "jpg-to-png"}
)
_PATH_SEGMENT = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_SET_BY_CASEHOOK = ("file_id", "file_ids", "webhook_url")


def file_reference(operation: str, file_id: str) -> dict[str, Any]:
    return {"file_ids": [file_id]} if operation in _TAKE_A_LIST else {"file_id": file_id}


def check_order(operation: str | None, parameters: Mapping[str, Any]) -> None:
    if not operation:
        raise InvalidInput("operation", "is required for SmartPDF, as in compress or ocr")
    if not _PATH_SEGMENT.fullmatch(operation):
        raise InvalidInput("operation", "must be the last part of the operation's path, as in to-pdfa")
    for name in _SET_BY_CASEHOOK:
        if name in parameters:
            raise InvalidInput("parameters", f"must not hold {name}, which Casehook fills in")
    try:
        json.dumps(dict(parameters), allow_nan=False)
    except (ValueError, RecursionError):
        raise InvalidInput("parameters", "must be plain JSON, with finite numbers") from None
    if operation == "compress" and parameters.get("level", "medium") not in ("low", "medium", "high"):
        raise InvalidInput("parameters", "level must be low, medium or high")
    if operation == "to-pdfa" and not isinstance(parameters.get("version", ""), str):
        raise InvalidInput("parameters", "version must be text, in quotes")
    if operation == "protect" and not parameters.get("user_password"):
        raise InvalidInput("parameters", "protect needs user_password")


def check_type(filename: str, head: bytes, operation: str | None) -> None:
    named_pdf = PurePosixPath(filename).suffix.lower() == ".pdf"
    # A damaged start is what `repair` is for.
    if (named_pdf or operation in _PDF_OPERATIONS) and operation != "repair":
        check_pdf(head)
    if operation in _PDF_OPERATIONS and not named_pdf:
        raise InvalidInput("file", f"must be a PDF whose name ends in .pdf for {operation}")
    if operation and operation.endswith("-to-pdf") and named_pdf:
        raise InvalidInput("file", f"is a PDF already, which {operation} does not take")
    if (endings := _ENDINGS_TAKEN.get(operation or "")) and not filename.lower().endswith(endings):
        raise InvalidInput("file", f"must have one of these endings for {operation}: {', '.join(endings)}")
