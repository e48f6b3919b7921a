from webapp.api.routing import Items, Routes
from webapp.monitoring.reports import ReportFilter, ReportItem, report

routes = Routes("reports")


@routes.get("/reports")
def list_reports() -> Items[ReportItem]:
    """One for each source and month, the latest month first."""
    return Items(items=list(report(ReportFilter.model_validate({})).items), next_cursor=None)


@routes.get("/reports/<month>")
def list_reports_of_month(month: str) -> Items[ReportItem]:
    """One for each source. A month is in UTC, and written as 2026-03."""
    return Items(items=list(report(ReportFilter.model_validate({"month": month})).items), next_cursor=None)
