"""The receiver that a tutorial would give: Flask, the ORM, and a commit per request."""

import hmac
import os

from flask import Flask, request
from flask_sqlalchemy import SQLAlchemy

from tests.support.callbacks import SECRET

db = SQLAlchemy()


class Case(db.Model):
    id = db.Column(db.String, primary_key=True)
    state = db.Column(db.String)


class Event(db.Model):
    id = db.Column(db.String, primary_key=True)
    case_id = db.Column(db.ForeignKey("case.id"), index=True)
    body = db.Column(db.LargeBinary)


class Receipt(db.Model):
    id = db.Column(db.Integer, primary_key=True)
    event_id = db.Column(db.ForeignKey("event.id"), index=True)
    headers = db.Column(db.JSON)


def hook():
    parts = dict(part.split("=") for part in request.headers["X-Accessful-Signature"].split(","))
    expected = hmac.digest(SECRET.encode(), f"{parts['t']}.".encode() + request.data, "sha256").hex()
    if not hmac.compare_digest(expected, parts["v1"]):
        return {}, 401
    payload = request.json
    if db.session.get(Event, payload["id"]) is None:
        case = db.session.merge(Case(id=payload["data"]["caseId"], state=payload["data"]["jobStatus"]))
        db.session.add(Event(id=payload["id"], case_id=case.id, body=request.data))
    db.session.add(Receipt(event_id=payload["id"], headers=dict(request.headers)))
    db.session.commit()
    return {}


def create_app():
    app = Flask(__name__)
    app.config["SQLALCHEMY_DATABASE_URI"] = f"sqlite:///{os.environ['TEXTBOOK_DATABASE']}?timeout=20"
    app.post("/hooks/docs")(hook)
    db.init_app(app)
    with app.app_context():
        db.session.execute(db.text(f"PRAGMA journal_mode = {os.environ['TEXTBOOK_JOURNAL']}"))
        db.create_all()
        db.session.close()
        db.engine.dispose()
    return app
