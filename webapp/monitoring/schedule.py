"""Every scheduled job."""

from webapp.delivery.redeliveries import jobs as redeliveries
from webapp.documents import jobs as documents
from webapp.documents.submissions import jobs as submissions
from webapp.intake import jobs as intake
from webapp.maintenance import jobs as maintenance
from webapp.monitoring import jobs as monitoring

ALL_JOBS = [
    job
    for part in (intake, redeliveries, documents, submissions, monitoring, maintenance)
    for job in part.JOBS
]
