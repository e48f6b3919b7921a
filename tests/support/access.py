from webapp.access.audit import Actor
from webapp.access.users import NewUser, create_user

EMAIL = "admin@example.com"
PASSWORD = "correct horse battery"


def add_user(app, email=EMAIL, role="admin"):
    with app.app_context():
        return create_user(NewUser(email=email, role=role, password=PASSWORD), Actor("test", "command")).id


def log_in(client, email=EMAIL, password=PASSWORD, address="192.0.2.1", **query):
    form = {"email": email, "password": password}
    return client.post("/login", data=form, query_string=query, environ_base={"REMOTE_ADDR": address})


def browser_of(app, email=EMAIL):
    client = app.test_client()
    assert log_in(client, email).status_code == 303
    return client


def is_signed_in(client):
    return client.get("/account").status_code == 200
