from webapp.store.jobs import Job

JOBS: list[Job] = []
