from datetime import timedelta

from webapp.documents.submissions import running, sending
from webapp.store.jobs import Job

SEND = Job("submit", "Send submissions", sending.start_due, timedelta(minutes=1), sending.has_work)
RESUBMIT = Job("resubmit", "Run resubmissions", running.advance_all, timedelta(minutes=1), running.has_work)

JOBS = [SEND, RESUBMIT]
