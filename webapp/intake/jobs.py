from datetime import timedelta

from webapp.intake.recovery import any_behind, reverify
from webapp.store.jobs import Job

JOBS = [Job("reverify", "Verify rejected receipts again", reverify, timedelta(minutes=5), any_behind)]
