"""Create the schema."""

import sqlalchemy as sa
from alembic import op

from webapp.store import columns

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "alert_channels",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("service", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_alert_channels")),
        sa.UniqueConstraint("name", name=op.f("uq_alert_channels_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "audit_entries",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("subject_kind", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit_entries")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_audit_entries_actor_created_at"), "audit_entries", ["actor", "created_at"])
    op.create_index(op.f("ix_audit_entries_created_at"), "audit_entries", ["created_at"])
    op.create_index(
        op.f("ix_audit_entries_subject_kind_subject"), "audit_entries", ["subject_kind", "subject"]
    )
    op.create_table(
        "bodies",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("content_type", sa.Text(), nullable=True),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_bodies")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "counted_rows",
        sa.Column("subject", sa.BigInteger(), nullable=False),
        sa.Column("row_id", sa.BigInteger(), nullable=False),
        sa.Column("changed_at", columns.Instant(), nullable=False),
        sa.Column("share", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("subject", "row_id", name=op.f("pk_counted_rows")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "destinations",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("marker", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("format", sa.String(32), nullable=False),
        sa.Column("sources", sa.Text(), nullable=False),
        sa.Column("event_types", sa.Text(), nullable=False),
        sa.Column("headers", sa.Text(), nullable=False),
        sa.Column("retry_delays", sa.Text(), nullable=False),
        sa.Column("timeout_seconds", sa.Double(), nullable=False),
        sa.Column("max_concurrency", sa.BigInteger(), nullable=False),
        sa.Column("rate_per_second", sa.Double(), nullable=True),
        sa.Column("ordered", sa.Boolean(), nullable=False),
        sa.Column("skip_outdated", sa.Boolean(), nullable=False),
        sa.Column("sign_with_source_secret", sa.Boolean(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("old_secret", sa.Text(), nullable=True),
        sa.Column("old_secret_expires_at", columns.Instant(), nullable=True),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("status_since", columns.Instant(), nullable=True),
        sa.Column("pause_cause", sa.String(32), nullable=True),
        sa.Column("failing_since", columns.Instant(), nullable=True),
        sa.Column("failing_events", sa.Text(), nullable=False),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column("failed_probes", sa.BigInteger(), nullable=False),
        sa.Column("next_probe_at", columns.Instant(), nullable=True),
        sa.Column("next_send_at", columns.Instant(), nullable=True),
        sa.Column("lease_token", sa.Text(), nullable=True),
        sa.Column("lease_until", columns.Instant(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_destinations")),
        sa.UniqueConstraint("name", name=op.f("uq_destinations_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "files",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_files")),
        sa.UniqueConstraint("key", name=op.f("uq_files_key")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_files_created_at"), "files", ["created_at"])
    op.create_table(
        "idempotency_keys",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("key_hash", sa.LargeBinary(), nullable=False),
        sa.Column("request_hash", sa.LargeBinary(), nullable=False),
        sa.Column("item_id", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_idempotency_keys")),
        sa.UniqueConstraint("key_hash", name=op.f("uq_idempotency_keys_key_hash")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_idempotency_keys_created_at"), "idempotency_keys", ["created_at"])
    op.create_table(
        "incidents",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("first_seen_at", columns.Instant(), nullable=False),
        sa.Column("last_seen_at", columns.Instant(), nullable=False),
        sa.Column("counts_from", columns.Instant(), nullable=True),
        sa.Column("acknowledged_at", columns.Instant(), nullable=True),
        sa.Column("acknowledged_by", sa.Text(), nullable=True),
        sa.Column("resolved_at", columns.Instant(), nullable=True),
        sa.Column("resolved_by", sa.Text(), nullable=True),
        sa.Column("announced_at", columns.Instant(), nullable=True),
        sa.Column("owes_all_clear", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_incidents")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_incidents_announced_at"),
        "incidents",
        ["announced_at"],
        sqlite_where=sa.text("announced_at IS NOT NULL"),
        postgresql_where=sa.text("announced_at IS NOT NULL"),
    )
    op.create_index(op.f("ix_incidents_created_at"), "incidents", ["created_at"])
    op.create_index(op.f("ix_incidents_kind_created_at"), "incidents", ["kind", "created_at"])
    op.create_index(
        op.f("ix_incidents_kind_subject_cause"),
        "incidents",
        ["kind", "subject", "cause"],
        unique=True,
        sqlite_where=sa.text("resolved_at IS NULL"),
        postgresql_where=sa.text("resolved_at IS NULL"),
    )
    op.create_index(
        op.f("ix_incidents_resolved_at"),
        "incidents",
        ["resolved_at"],
        sqlite_where=sa.text("owes_all_clear"),
        postgresql_where=sa.text("owes_all_clear"),
    )
    op.create_index(
        op.f("ix_incidents_resolved_by"),
        "incidents",
        ["resolved_by"],
        sqlite_where=sa.text("resolved_by IS NOT NULL"),
        postgresql_where=sa.text("resolved_by IS NOT NULL"),
    )
    op.create_index(op.f("ix_incidents_status_created_at"), "incidents", ["status", "created_at"])
    op.create_table(
        "jobs",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("due_at", columns.Instant(), nullable=False),
        sa.Column("started_at", columns.Instant(), nullable=True),
        sa.Column("finished_at", columns.Instant(), nullable=True),
        sa.Column("outcome", sa.String(32), nullable=True),
        sa.Column("found", sa.Text(), nullable=True),
        sa.Column("found_at", columns.Instant(), nullable=True),
        sa.Column("lease_token", sa.Text(), nullable=True),
        sa.Column("lease_until", columns.Instant(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_jobs")),
        sa.UniqueConstraint("name", name=op.f("uq_jobs_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "marks",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_marks")),
    )
    op.create_table(
        "outages",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("began_at", columns.Instant(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outages")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_outages_created_at"), "outages", ["created_at"])
    op.create_table(
        "rejection_tallies",
        sa.Column("pool", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("kept", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("dropped", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("pool", name=op.f("pk_rejection_tallies")),
    )
    op.create_table(
        "resubmissions",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("filter", sa.Text(), nullable=False),
        sa.Column("run_at", columns.Instant(), nullable=False),
        sa.Column("max_documents", sa.BigInteger(), nullable=False),
        sa.Column("delete_first", sa.Boolean(), nullable=False),
        sa.Column("ordered_by", sa.Text(), nullable=False),
        sa.Column("matched", sa.BigInteger(), nullable=False),
        sa.Column("skipped", sa.Text(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("started_at", columns.Instant(), nullable=True),
        sa.Column("confirmed_at", columns.Instant(), nullable=True),
        sa.Column("finished_at", columns.Instant(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_resubmissions")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_resubmissions_created_at"), "resubmissions", ["created_at"])
    op.create_index(op.f("ix_resubmissions_status_created_at"), "resubmissions", ["status", "created_at"])
    op.create_table(
        "rollups",
        sa.Column("grain", sa.BigInteger(), nullable=False),
        sa.Column("measure", sa.BigInteger(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("amount", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("grain", "measure", "start", "owner", "label", name=op.f("pk_rollups")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "sign_in_tallies",
        sa.Column("name_hash", sa.LargeBinary(), nullable=False),
        sa.Column("tries", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", columns.Instant(), nullable=False),
        sa.PrimaryKeyConstraint("name_hash", name=op.f("pk_sign_in_tallies")),
    )
    op.create_index(op.f("ix_sign_in_tallies_expires_at"), "sign_in_tallies", ["expires_at"])
    op.create_table(
        "sources",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("provider", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("tolerance_seconds", sa.BigInteger(), nullable=False),
        sa.Column("legacy_signature", sa.Boolean(), nullable=False),
        sa.Column("options", sa.Text(), nullable=False),
        sa.Column("api_key", sa.Text(), nullable=True),
        sa.Column("api_base_url", sa.Text(), nullable=True),
        sa.Column("api_key_refused_at", columns.Instant(), nullable=True),
        sa.Column("reconcile_after_seconds", sa.BigInteger(), nullable=False),
        sa.Column("keep_results", sa.Boolean(), nullable=False),
        sa.Column("silent_after_seconds", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_sources")),
        sa.UniqueConstraint("name", name=op.f("uq_sources_name")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "tokens",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.String(32), nullable=False),
        sa.Column("token_hash", sa.LargeBinary(), nullable=False),
        sa.Column("expires_at", columns.Instant(), nullable=True),
        sa.Column("last_used_at", columns.Instant(), nullable=True),
        sa.Column("revoked_at", columns.Instant(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tokens")),
        sa.UniqueConstraint("token_hash", name=op.f("uq_tokens_token_hash")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_tokens_name"),
        "tokens",
        ["name"],
        unique=True,
        sqlite_where=sa.text("revoked_at IS NULL"),
        postgresql_where=sa.text("revoked_at IS NULL"),
    )
    op.create_table(
        "users",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("email", sa.Text(), nullable=False),
        sa.Column("role", sa.String(32), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=False),
        sa.Column("timezone", sa.Text(), nullable=True),
        sa.Column("last_signed_in_at", columns.Instant(), nullable=True),
        sa.Column("disabled_at", columns.Instant(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_users")),
        sa.UniqueConstraint("email", name=op.f("uq_users_email")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("started_at", columns.Instant(), nullable=False),
        sa.Column("seen_at", columns.Instant(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_workers")),
    )
    op.create_table(
        "alerts",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("channel_id", sa.BigInteger(), nullable=False),
        sa.Column("incident_id", sa.BigInteger(), nullable=True),
        sa.Column("topic", sa.Text(), nullable=True),
        sa.Column("occasion", sa.String(32), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("link", sa.Text(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("attempt_count", sa.BigInteger(), nullable=False),
        sa.Column("next_attempt_at", columns.Instant(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("lease_token", sa.Text(), nullable=True),
        sa.Column("lease_until", columns.Instant(), nullable=True),
        sa.ForeignKeyConstraint(
            ["channel_id"], ["alert_channels.id"], name=op.f("fk_alerts_channel_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["incident_id"], ["incidents.id"], name=op.f("fk_alerts_incident_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_alerts")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_alerts_channel_id_id"), "alerts", ["channel_id", "id"])
    op.create_index(op.f("ix_alerts_created_at"), "alerts", ["created_at"])
    op.create_index(
        op.f("ix_alerts_incident_id"),
        "alerts",
        ["incident_id"],
        sqlite_where=sa.text("incident_id IS NOT NULL"),
        postgresql_where=sa.text("incident_id IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_alerts_next_attempt_at"),
        "alerts",
        ["next_attempt_at"],
        sqlite_where=sa.text("next_attempt_at IS NOT NULL"),
        postgresql_where=sa.text("next_attempt_at IS NOT NULL"),
    )
    op.create_table(
        "cases",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("source_id", sa.BigInteger(), nullable=False),
        sa.Column("key", sa.LargeBinary(), nullable=True),
        sa.Column("external_id", sa.Text(), nullable=True),
        sa.Column("title", sa.Text(), nullable=True),
        sa.Column("reference", sa.Text(), nullable=True),
        sa.Column("sha256", sa.Text(), nullable=True),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("state_event_id", sa.BigInteger(), nullable=True),
        sa.Column("provider_status", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("flags", sa.Integer(), nullable=False),
        sa.Column("started_at", columns.Instant(), nullable=False),
        sa.Column("finished_at", columns.Instant(), nullable=True),
        sa.Column("updated_at", columns.Instant(), nullable=False),
        sa.Column("follow_up_at", columns.Instant(), nullable=True),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("has_result", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=True),
        sa.Column("secret_is_owners", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("replaces_id", sa.BigInteger(), nullable=True),
        sa.Column("replaced_by_id", sa.BigInteger(), nullable=True),
        sa.Column("handled_at", columns.Instant(), nullable=True),
        sa.Column("erased_at", columns.Instant(), nullable=True),
        sa.Column("search_text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["replaced_by_id"], ["cases.id"], name=op.f("fk_cases_replaced_by_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["replaces_id"], ["cases.id"], name=op.f("fk_cases_replaces_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(["source_id"], ["sources.id"], name=op.f("fk_cases_source_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_cases")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_cases_created_at"), "cases", ["created_at"])
    op.create_index(
        op.f("ix_cases_follow_up_at"),
        "cases",
        ["follow_up_at"],
        sqlite_where=sa.text("follow_up_at IS NOT NULL"),
        postgresql_where=sa.text("follow_up_at IS NOT NULL"),
    )
    op.create_index(
        "ix_cases_handled",
        "cases",
        ["created_at"],
        sqlite_where=sa.text("handled_at IS NOT NULL"),
        postgresql_where=sa.text("handled_at IS NOT NULL"),
    )
    op.create_index(op.f("ix_cases_key_source_id"), "cases", ["key", "source_id"], unique=True)
    op.create_index(
        "ix_cases_open",
        "cases",
        ["source_id", "updated_at"],
        sqlite_where=sa.text("finished_at IS NULL"),
        postgresql_where=sa.text("finished_at IS NULL"),
    )
    op.create_index(
        op.f("ix_cases_reference"),
        "cases",
        ["reference"],
        sqlite_where=sa.text("reference IS NOT NULL"),
        postgresql_where=sa.text("reference IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_cases_replaced_by_id"),
        "cases",
        ["replaced_by_id"],
        sqlite_where=sa.text("replaced_by_id IS NOT NULL"),
        postgresql_where=sa.text("replaced_by_id IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_cases_replaces_id"),
        "cases",
        ["replaces_id"],
        sqlite_where=sa.text("replaces_id IS NOT NULL"),
        postgresql_where=sa.text("replaces_id IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_cases_sha256"),
        "cases",
        ["sha256"],
        sqlite_where=sa.text("sha256 IS NOT NULL"),
        postgresql_where=sa.text("sha256 IS NOT NULL"),
    )
    op.create_index(op.f("ix_cases_source_id_created_at"), "cases", ["source_id", "created_at"])
    op.create_index(op.f("ix_cases_state_created_at"), "cases", ["state", "created_at"])
    op.create_index(
        "ix_cases_unsettled",
        "cases",
        ["source_id", "state", "updated_at"],
        sqlite_where=sa.text(
            "(state = 'failed' OR state = 'quota_exceeded') AND handled_at IS NULL AND replaced_by_id IS NULL"
        ),
        postgresql_where=sa.text(
            "(state = 'failed' OR state = 'quota_exceeded') AND handled_at IS NULL AND replaced_by_id IS NULL"
        ),
    )
    op.create_index(op.f("ix_cases_updated_at"), "cases", ["updated_at"])
    op.create_table(
        "paces",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("source_id", sa.BigInteger(), nullable=False),
        sa.Column("spent_until", columns.Instant(), nullable=False),
        sa.Column("paused_until", columns.Instant(), nullable=True),
        sa.Column("planned_version", sa.BigInteger(), nullable=False),
        sa.Column("asked_at", columns.Instant(), nullable=True),
        sa.ForeignKeyConstraint(
            ["source_id"], ["sources.id"], name=op.f("fk_paces_source_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_paces")),
        sa.UniqueConstraint("source_id", name=op.f("uq_paces_source_id")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "redeliveries",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("filter", sa.Text(), nullable=False),
        sa.Column("destination_id", sa.BigInteger(), nullable=True),
        sa.Column("run_at", columns.Instant(), nullable=True),
        sa.Column("cron", sa.Text(), nullable=True),
        sa.Column("timezone", sa.Text(), nullable=True),
        sa.Column("rate_per_second", sa.Double(), nullable=True),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("next_run_at", columns.Instant(), nullable=True),
        sa.Column("latest_run_id", sa.BigInteger(), nullable=True),
        sa.Column("ordered_by", sa.Text(), nullable=False),
        sa.Column("canceled_by", sa.Text(), nullable=True),
        sa.Column("finished_at", columns.Instant(), nullable=True),
        sa.ForeignKeyConstraint(
            ["destination_id"],
            ["destinations.id"],
            name=op.f("fk_redeliveries_destination_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_redeliveries")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_redeliveries_created_at"), "redeliveries", ["created_at"])
    op.create_index(op.f("ix_redeliveries_status_created_at"), "redeliveries", ["status", "created_at"])
    op.create_index(op.f("ix_redeliveries_status_next_run_at"), "redeliveries", ["status", "next_run_at"])
    op.create_table(
        "sign_ins",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("user_id", sa.BigInteger(), nullable=False),
        sa.Column("key_hash", sa.LargeBinary(), nullable=False),
        sa.Column("is_link", sa.Boolean(), nullable=False),
        sa.Column("expires_at", columns.Instant(), nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_sign_ins_user_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_sign_ins")),
        sa.UniqueConstraint("key_hash", name=op.f("uq_sign_ins_key_hash")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_sign_ins_user_id"), "sign_ins", ["user_id"])
    op.create_table(
        "source_secrets",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("source_id", sa.BigInteger(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("expires_at", columns.Instant(), nullable=True),
        sa.Column("last_used_at", columns.Instant(), nullable=True),
        sa.ForeignKeyConstraint(["source_id"], ["sources.id"], name=op.f("fk_source_secrets_source_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_source_secrets")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_source_secrets_source_id"), "source_secrets", ["source_id"])
    op.create_table(
        "events",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("source_id", sa.BigInteger(), nullable=False),
        sa.Column("identity", sa.LargeBinary(), nullable=False),
        sa.Column("external_id", sa.Text(), nullable=False),
        sa.Column("origin", sa.String(32), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("case_id", sa.BigInteger(), nullable=True),
        sa.Column("occurred_at", columns.Instant(), nullable=False),
        sa.Column("state", sa.String(32), nullable=True),
        sa.Column("final", sa.Boolean(), nullable=False),
        sa.Column("provider_status", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("api_version", sa.Text(), nullable=True),
        sa.Column("flags", sa.Integer(), nullable=False),
        sa.Column("forwardable", sa.Boolean(), nullable=False),
        sa.Column("repeats_id", sa.BigInteger(), nullable=True),
        sa.Column("body_id", sa.BigInteger(), nullable=True),
        sa.Column("body_hash", sa.LargeBinary(), nullable=True),
        sa.Column("secret_id", sa.BigInteger(), nullable=True),
        sa.Column("via", sa.Text(), nullable=True),
        sa.Column("search_text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("fk_events_case_id")),
        sa.ForeignKeyConstraint(
            ["repeats_id"], ["events.id"], name=op.f("fk_events_repeats_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(["source_id"], ["sources.id"], name=op.f("fk_events_source_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_events")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_events_case_id"),
        "events",
        ["case_id"],
        sqlite_where=sa.text("case_id IS NOT NULL"),
        postgresql_where=sa.text("case_id IS NOT NULL"),
    )
    op.create_index(op.f("ix_events_created_at"), "events", ["created_at"])
    op.create_index(
        "ix_events_flagged",
        "events",
        ["created_at"],
        sqlite_where=sa.text("flags != 0"),
        postgresql_where=sa.text("flags != 0"),
    )
    op.create_index(op.f("ix_events_identity_origin"), "events", ["identity", "origin"], unique=True)
    op.create_index(op.f("ix_events_origin_created_at"), "events", ["origin", "created_at"])
    op.create_index(
        op.f("ix_events_repeats_id"),
        "events",
        ["repeats_id"],
        sqlite_where=sa.text("repeats_id IS NOT NULL"),
        postgresql_where=sa.text("repeats_id IS NOT NULL"),
    )
    op.create_index(op.f("ix_events_source_id_created_at"), "events", ["source_id", "created_at"])
    op.create_index(op.f("ix_events_type_created_at"), "events", ["type", "created_at"])
    op.create_index(
        "ix_events_unpruned",
        "events",
        ["created_at"],
        sqlite_where=sa.text("body_id IS NOT NULL"),
        postgresql_where=sa.text("body_id IS NOT NULL"),
    )
    op.create_table(
        "notes",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("case_id", sa.BigInteger(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("fk_notes_case_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_notes")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_notes_case_id"), "notes", ["case_id"])
    op.create_table(
        "originals",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("file_id", sa.BigInteger(), nullable=False),
        sa.Column("case_id", sa.BigInteger(), nullable=True),
        sa.Column("filename", sa.Text(), nullable=True),
        sa.Column("operation", sa.Text(), nullable=True),
        sa.Column("parameters", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["case_id"], ["cases.id"], name=op.f("fk_originals_case_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(["file_id"], ["files.id"], name=op.f("fk_originals_file_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_originals")),
        sa.UniqueConstraint("file_id", name=op.f("uq_originals_file_id")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_originals_case_id"),
        "originals",
        ["case_id"],
        sqlite_where=sa.text("case_id IS NOT NULL"),
        postgresql_where=sa.text("case_id IS NOT NULL"),
    )
    op.create_index(op.f("ix_originals_created_at"), "originals", ["created_at"])
    op.create_table(
        "polls",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("case_id", sa.BigInteger(), nullable=False),
        sa.Column("source_id", sa.BigInteger(), nullable=False),
        sa.Column("provider_status", sa.Text(), nullable=True),
        sa.Column("stage", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("event_id", sa.BigInteger(), nullable=True),
        sa.Column("missed_callback_at", columns.Instant(), nullable=True),
        sa.ForeignKeyConstraint(["case_id"], ["cases.id"], name=op.f("fk_polls_case_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_polls")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_polls_case_id"), "polls", ["case_id"])
    op.create_index(
        op.f("ix_polls_source_id_missed_callback_at"),
        "polls",
        ["source_id", "missed_callback_at"],
        sqlite_where=sa.text("missed_callback_at IS NOT NULL"),
        postgresql_where=sa.text("missed_callback_at IS NOT NULL"),
    )
    op.create_table(
        "redelivery_runs",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("redelivery_id", sa.BigInteger(), nullable=False),
        sa.Column("due_at", columns.Instant(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("stage", sa.String(32), nullable=True),
        sa.Column("newest_event_id", sa.BigInteger(), nullable=False),
        sa.Column("next_event_id", sa.BigInteger(), nullable=True),
        sa.Column("last_event_id", sa.BigInteger(), nullable=True),
        sa.Column("next_send_at", columns.Instant(), nullable=True),
        sa.Column("matched", sa.BigInteger(), nullable=False),
        sa.Column("skipped", sa.BigInteger(), nullable=False),
        sa.Column("delivered", sa.BigInteger(), nullable=False),
        sa.Column("failed", sa.BigInteger(), nullable=False),
        sa.Column("canceled", sa.BigInteger(), nullable=False),
        sa.Column("finished_at", columns.Instant(), nullable=True),
        sa.Column("lease_token", sa.Text(), nullable=True),
        sa.Column("lease_until", columns.Instant(), nullable=True),
        sa.ForeignKeyConstraint(
            ["redelivery_id"],
            ["redeliveries.id"],
            name=op.f("fk_redelivery_runs_redelivery_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_redelivery_runs")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_redelivery_runs_redelivery_id_created_at"),
        "redelivery_runs",
        ["redelivery_id", "created_at"],
    )
    op.create_index(
        op.f("ix_redelivery_runs_stage"),
        "redelivery_runs",
        ["stage"],
        sqlite_where=sa.text("stage IS NOT NULL"),
        postgresql_where=sa.text("stage IS NOT NULL"),
    )
    op.create_table(
        "results",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("case_id", sa.BigInteger(), nullable=False),
        sa.Column("source_id", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("due_at", columns.Instant(), nullable=True),
        sa.Column("is_history", sa.Boolean(), nullable=False),
        sa.Column("failures", sa.BigInteger(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("problem_at", columns.Instant(), nullable=True),
        sa.Column("link", sa.Text(), nullable=True),
        sa.Column("file_id", sa.BigInteger(), nullable=True),
        sa.Column("filename", sa.Text(), nullable=True),
        sa.Column("content_type", sa.Text(), nullable=True),
        sa.Column("kept_at", columns.Instant(), nullable=True),
        sa.Column("lease_token", sa.Text(), nullable=True),
        sa.Column("lease_until", columns.Instant(), nullable=True),
        sa.ForeignKeyConstraint(
            ["case_id"], ["cases.id"], name=op.f("fk_results_case_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["file_id"], ["files.id"], name=op.f("fk_results_file_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_results")),
        sa.UniqueConstraint("case_id", name=op.f("uq_results_case_id")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_results_file_id"),
        "results",
        ["file_id"],
        sqlite_where=sa.text("file_id IS NOT NULL"),
        postgresql_where=sa.text("file_id IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_results_kept_at"),
        "results",
        ["kept_at"],
        sqlite_where=sa.text("kept_at IS NOT NULL"),
        postgresql_where=sa.text("kept_at IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_results_source_id_is_history_due_at"),
        "results",
        ["source_id", "is_history", "due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_results_source_id_problem_at"),
        "results",
        ["source_id", "problem_at"],
        sqlite_where=sa.text("problem_at IS NOT NULL"),
        postgresql_where=sa.text("problem_at IS NOT NULL"),
    )
    op.create_table(
        "waiting_cases",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("resubmission_id", sa.BigInteger(), nullable=False),
        sa.Column("source_id", sa.BigInteger(), nullable=False),
        sa.Column("case_id", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["case_id"], ["cases.id"], name=op.f("fk_waiting_cases_case_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["resubmission_id"],
            ["resubmissions.id"],
            name=op.f("fk_waiting_cases_resubmission_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(["source_id"], ["sources.id"], name=op.f("fk_waiting_cases_source_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_waiting_cases")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_waiting_cases_case_id"), "waiting_cases", ["case_id"])
    op.create_index(
        op.f("ix_waiting_cases_resubmission_id_source_id_case_id"),
        "waiting_cases",
        ["resubmission_id", "source_id", "case_id"],
        unique=True,
    )
    op.create_table(
        "watches",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("case_id", sa.BigInteger(), nullable=False),
        sa.Column("source_id", sa.BigInteger(), nullable=False),
        sa.Column("due_at", columns.Instant(), nullable=True),
        sa.Column("is_asked", sa.Boolean(), nullable=False),
        sa.Column("is_history", sa.Boolean(), nullable=False),
        sa.Column("state_event_id", sa.BigInteger(), nullable=True),
        sa.Column("quiet_since", columns.Instant(), nullable=False),
        sa.Column("provider_status", sa.Text(), nullable=True),
        sa.Column("quiet_polls", sa.BigInteger(), nullable=False),
        sa.Column("failures", sa.BigInteger(), nullable=False),
        sa.Column("denials", sa.BigInteger(), nullable=False),
        sa.Column("problem", sa.String(32), nullable=True),
        sa.Column("problem_at", columns.Instant(), nullable=True),
        sa.Column("lease_token", sa.Text(), nullable=True),
        sa.Column("lease_until", columns.Instant(), nullable=True),
        sa.ForeignKeyConstraint(
            ["case_id"], ["cases.id"], name=op.f("fk_watches_case_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_watches")),
        sa.UniqueConstraint("case_id", name=op.f("uq_watches_case_id")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_watches_source_id_is_history_due_at"),
        "watches",
        ["source_id", "is_history", "due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_watches_source_id_problem_at"),
        "watches",
        ["source_id", "problem_at"],
        sqlite_where=sa.text("problem_at IS NOT NULL"),
        postgresql_where=sa.text("problem_at IS NOT NULL"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("event_id", sa.BigInteger(), nullable=False),
        sa.Column("destination_id", sa.BigInteger(), nullable=False),
        sa.Column("case_id", sa.BigInteger(), nullable=True),
        sa.Column("redelivery_id", sa.BigInteger(), nullable=True),
        sa.Column("run_id", sa.BigInteger(), nullable=True),
        sa.Column("rate_per_second", sa.Double(), nullable=True),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("attempt_count", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("attempts_used", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("next_attempt_at", columns.Instant(), nullable=True),
        sa.Column("awaits_result", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("awaits_turn", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("finished_at", columns.Instant(), nullable=True),
        sa.ForeignKeyConstraint(
            ["destination_id"], ["destinations.id"], name=op.f("fk_deliveries_destination_id")
        ),
        sa.ForeignKeyConstraint(
            ["event_id"], ["events.id"], name=op.f("fk_deliveries_event_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_deliveries")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_deliveries_created_at"), "deliveries", ["created_at"])
    op.create_index(
        op.f("ix_deliveries_destination_id_created_at"), "deliveries", ["destination_id", "created_at"]
    )
    op.create_index(
        op.f("ix_deliveries_event_id_destination_id"), "deliveries", ["event_id", "destination_id"]
    )
    op.create_index(
        "ix_deliveries_failed",
        "deliveries",
        ["destination_id", "finished_at"],
        sqlite_where=sa.text("status = 'failed'"),
        postgresql_where=sa.text("status = 'failed'"),
    )
    op.create_index(
        op.f("ix_deliveries_finished_at"),
        "deliveries",
        ["finished_at"],
        sqlite_where=sa.text("finished_at IS NOT NULL"),
        postgresql_where=sa.text("finished_at IS NOT NULL"),
    )
    op.create_index(
        "ix_deliveries_live",
        "deliveries",
        ["destination_id", "next_attempt_at", "id"],
        sqlite_where=sa.text("next_attempt_at IS NOT NULL AND run_id IS NULL"),
        postgresql_where=sa.text("next_attempt_at IS NOT NULL AND run_id IS NULL"),
    )
    op.create_index(
        "ix_deliveries_redelivered",
        "deliveries",
        ["destination_id", "next_attempt_at", "id"],
        sqlite_where=sa.text("next_attempt_at IS NOT NULL AND run_id IS NOT NULL"),
        postgresql_where=sa.text("next_attempt_at IS NOT NULL AND run_id IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_deliveries_redelivery_id_created_at"),
        "deliveries",
        ["redelivery_id", "created_at"],
        sqlite_where=sa.text("redelivery_id IS NOT NULL"),
        postgresql_where=sa.text("redelivery_id IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_deliveries_run_id_status"),
        "deliveries",
        ["run_id", "status"],
        sqlite_where=sa.text("run_id IS NOT NULL"),
        postgresql_where=sa.text("run_id IS NOT NULL"),
    )
    op.create_index(op.f("ix_deliveries_status_created_at"), "deliveries", ["status", "created_at"])
    op.create_table(
        "receipts",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("source_name", sa.Text(), nullable=False),
        sa.Column("outcome", sa.String(32), nullable=False),
        sa.Column("reason", sa.String(32), nullable=True),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("status_code", sa.BigInteger(), nullable=False),
        sa.Column("event_id", sa.BigInteger(), nullable=True),
        sa.Column("body_id", sa.BigInteger(), nullable=True),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("address", sa.Text(), nullable=True),
        sa.Column("provider_attempt", sa.BigInteger(), nullable=True),
        sa.Column("skew_seconds", sa.BigInteger(), nullable=True),
        sa.Column("flags", sa.Integer(), nullable=False),
        sa.Column("secret_id", sa.BigInteger(), nullable=True),
        sa.Column("recovered_at", columns.Instant(), nullable=True),
        sa.Column("recovered_from", sa.String(32), nullable=True),
        sa.Column("headers", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["event_id"], ["events.id"], name=op.f("fk_receipts_event_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_receipts")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_receipts_created_at"), "receipts", ["created_at"])
    op.create_index(
        op.f("ix_receipts_event_id"),
        "receipts",
        ["event_id"],
        sqlite_where=sa.text("event_id IS NOT NULL"),
        postgresql_where=sa.text("event_id IS NOT NULL"),
    )
    op.create_index(
        "ix_receipts_flagged",
        "receipts",
        ["created_at"],
        sqlite_where=sa.text("flags != 0"),
        postgresql_where=sa.text("flags != 0"),
    )
    op.create_index(op.f("ix_receipts_outcome_created_at"), "receipts", ["outcome", "created_at"])
    op.create_index(
        op.f("ix_receipts_reason_created_at"),
        "receipts",
        ["reason", "created_at"],
        sqlite_where=sa.text("reason IS NOT NULL"),
        postgresql_where=sa.text("reason IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_receipts_recovered_at"),
        "receipts",
        ["recovered_at"],
        sqlite_where=sa.text("recovered_at IS NOT NULL"),
        postgresql_where=sa.text("recovered_at IS NOT NULL"),
    )
    op.create_index(op.f("ix_receipts_source_name_created_at"), "receipts", ["source_name", "created_at"])
    op.create_index(
        "ix_receipts_unpruned",
        "receipts",
        ["created_at"],
        sqlite_where=sa.text("body_id IS NOT NULL OR headers IS NOT NULL"),
        postgresql_where=sa.text("body_id IS NOT NULL OR headers IS NOT NULL"),
    )
    op.create_table(
        "submissions",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("source_id", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("updated_at", columns.Instant(), nullable=True),
        sa.Column("ordered_by", sa.Text(), nullable=True),
        sa.Column("filename", sa.Text(), nullable=True),
        sa.Column("reference", sa.Text(), nullable=True),
        sa.Column("sha256", sa.Text(), nullable=True),
        sa.Column("size", sa.BigInteger(), nullable=True),
        sa.Column("original_id", sa.BigInteger(), nullable=True),
        sa.Column("url", sa.Text(), nullable=True),
        sa.Column("shown_url", sa.Text(), nullable=True),
        sa.Column("operation", sa.Text(), nullable=True),
        sa.Column("parameters", sa.Text(), nullable=True),
        sa.Column("shown_parameters", sa.Text(), nullable=True),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=True),
        sa.Column("hook_problem", sa.Text(), nullable=True),
        sa.Column("case_id", sa.BigInteger(), nullable=True),
        sa.Column("due_at", columns.Instant(), nullable=True),
        sa.Column("tries", sa.BigInteger(), nullable=False),
        sa.Column("billed_at", columns.Instant(), nullable=True),
        sa.Column("deleting_at", columns.Instant(), nullable=True),
        sa.Column("resubmission_id", sa.BigInteger(), nullable=True),
        sa.Column("replaces_id", sa.BigInteger(), nullable=True),
        sa.Column("reserves_id", sa.BigInteger(), nullable=True),
        sa.Column("delete_first", sa.Boolean(), nullable=False),
        sa.Column("deleted_at", columns.Instant(), nullable=True),
        sa.Column("lease_token", sa.Text(), nullable=True),
        sa.Column("lease_until", columns.Instant(), nullable=True),
        sa.ForeignKeyConstraint(
            ["case_id"], ["cases.id"], name=op.f("fk_submissions_case_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["original_id"], ["originals.id"], name=op.f("fk_submissions_original_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["replaces_id"], ["cases.id"], name=op.f("fk_submissions_replaces_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["reserves_id"], ["cases.id"], name=op.f("fk_submissions_reserves_id"), ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(
            ["resubmission_id"],
            ["resubmissions.id"],
            name=op.f("fk_submissions_resubmission_id"),
            ondelete="SET NULL",
        ),
        sa.ForeignKeyConstraint(["source_id"], ["sources.id"], name=op.f("fk_submissions_source_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_submissions")),
        sa.UniqueConstraint("token", name=op.f("uq_submissions_token")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_submissions_case_id"),
        "submissions",
        ["case_id"],
        sqlite_where=sa.text("case_id IS NOT NULL"),
        postgresql_where=sa.text("case_id IS NOT NULL"),
    )
    op.create_index(op.f("ix_submissions_created_at"), "submissions", ["created_at"])
    op.create_index(
        op.f("ix_submissions_due_at"),
        "submissions",
        ["due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_submissions_original_id"),
        "submissions",
        ["original_id"],
        sqlite_where=sa.text("original_id IS NOT NULL"),
        postgresql_where=sa.text("original_id IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_submissions_replaces_id"),
        "submissions",
        ["replaces_id"],
        sqlite_where=sa.text("replaces_id IS NOT NULL"),
        postgresql_where=sa.text("replaces_id IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_submissions_reserves_id"),
        "submissions",
        ["reserves_id"],
        unique=True,
        sqlite_where=sa.text("reserves_id IS NOT NULL"),
        postgresql_where=sa.text("reserves_id IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_submissions_resubmission_id_created_at"),
        "submissions",
        ["resubmission_id", "created_at"],
        sqlite_where=sa.text("resubmission_id IS NOT NULL"),
        postgresql_where=sa.text("resubmission_id IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_submissions_sha256"),
        "submissions",
        ["sha256"],
        sqlite_where=sa.text("sha256 IS NOT NULL"),
        postgresql_where=sa.text("sha256 IS NOT NULL"),
    )
    op.create_index(op.f("ix_submissions_source_id_created_at"), "submissions", ["source_id", "created_at"])
    op.create_index(op.f("ix_submissions_status_created_at"), "submissions", ["status", "created_at"])
    op.create_index(op.f("ix_submissions_updated_at"), "submissions", ["updated_at"])
    op.create_table(
        "attempts",
        sa.Column("id", columns.RowId, nullable=False),
        sa.Column("created_at", columns.Instant(), nullable=False),
        sa.Column("delivery_id", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("outcome", sa.String(32), nullable=False),
        sa.Column("status_code", sa.BigInteger(), nullable=True),
        sa.Column("duration_ms", sa.BigInteger(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("packed_request", sa.LargeBinary(), nullable=True),
        sa.Column("packed_response", sa.LargeBinary(), nullable=True),
        sa.Column("response_body", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["delivery_id"], ["deliveries.id"], name=op.f("fk_attempts_delivery_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_attempts")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_attempts_delivery_id"), "attempts", ["delivery_id"])
    op.create_index(
        "ix_attempts_unpruned",
        "attempts",
        ["created_at"],
        sqlite_where=sa.text(
            "packed_request IS NOT NULL OR packed_response IS NOT NULL OR response_body IS NOT NULL"
        ),
        postgresql_where=sa.text(
            "packed_request IS NOT NULL OR packed_response IS NOT NULL OR response_body IS NOT NULL"
        ),
    )
    op.create_table(
        "rejections",
        sa.Column("receipt_id", columns.RowId, nullable=False),
        sa.Column("source_name", sa.Text(), nullable=False),
        sa.Column("pool", sa.BigInteger(), nullable=False),
        sa.Column("worth", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("judged_version", sa.BigInteger(), nullable=False),
        sa.Column("case_key", sa.LargeBinary(), nullable=True),
        sa.Column("body_hash", sa.LargeBinary(), nullable=True),
        sa.Column("submission_token", sa.Text(), nullable=True),
        sa.Column("tried", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["receipt_id"], ["receipts.id"], name=op.f("fk_rejections_receipt_id")),
        sa.PrimaryKeyConstraint("receipt_id", name=op.f("pk_rejections")),
    )
    op.create_index(
        op.f("ix_rejections_body_hash"),
        "rejections",
        ["body_hash"],
        sqlite_where=sa.text("body_hash IS NOT NULL"),
        postgresql_where=sa.text("body_hash IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_rejections_case_key"),
        "rejections",
        ["case_key"],
        sqlite_where=sa.text("case_key IS NOT NULL"),
        postgresql_where=sa.text("case_key IS NOT NULL"),
    )
    op.create_index(
        op.f("ix_rejections_pool_worth_receipt_id"), "rejections", ["pool", "worth", "receipt_id"]
    )
    op.create_index(
        op.f("ix_rejections_source_name_judged_version"), "rejections", ["source_name", "judged_version"]
    )
