from datetime import timedelta

from webapp.intake.recovery import any_behind, reverify
from webapp.store.jobs import Job
from webapp.store.search_index import catch_up

JOBS = [
    Job("reverify", "Verify rejected receipts again", reverify, timedelta(minutes=5), any_behind),
    Job("search_index", "Index cases and events for search", catch_up, timedelta(seconds=30)),
]
