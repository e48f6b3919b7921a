"""Add the trigram indexes behind search. `webapp.store.search_index` fills them."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    progress = op.create_table(
        "trigrams_progress",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("up_to", sa.BigInteger(), nullable=False),
    )
    for table in ("cases", "events"):
        op.execute(progress.insert().values(name=table, up_to=0))
        for statement in (_sqlite if op.get_bind().dialect.name == "sqlite" else _postgresql)(table):
            op.execute(statement)


def _sqlite(table: str) -> list[str]:
    """A later migration that rebuilds the table in batch mode must create these triggers again."""
    index = f"{table}_trigrams"
    is_indexed = f"old.id <= (SELECT up_to FROM trigrams_progress WHERE name = '{table}')"
    forget = f"INSERT INTO {index} ({index}, rowid, search_text) VALUES ('delete', old.id, old.search_text)"
    return [
        f"""CREATE VIRTUAL TABLE {index} USING fts5 (
            search_text, content='', tokenize='trigram case_sensitive 1', detail=none, columnsize=0)""",
        f"CREATE VIRTUAL TABLE {index}_listed USING fts5vocab ({index}, instance)",
        f"""CREATE TRIGGER {index}_update AFTER UPDATE OF search_text ON {table}
            WHEN old.search_text != new.search_text AND {is_indexed}
            BEGIN {forget}; INSERT INTO {index} (rowid, search_text) VALUES (new.id, new.search_text); END""",
        f"CREATE TRIGGER {index}_delete AFTER DELETE ON {table} WHEN {is_indexed} BEGIN {forget}; END",
    ]


def _postgresql(table: str) -> list[str]:
    index = f"{table}_trigrams"
    return [
        f"""CREATE TABLE {index} (
            id bigint PRIMARY KEY REFERENCES {table} ON DELETE CASCADE, search_text text NOT NULL)""",
        # Without the extension, search gives the same results by reading the whole table.
        f"""DO $$ BEGIN
                CREATE EXTENSION IF NOT EXISTS pg_trgm;
                CREATE INDEX ix_{index} ON {index} USING gin (search_text gin_trgm_ops);
            EXCEPTION WHEN feature_not_supported OR undefined_file OR undefined_object OR insufficient_privilege
            THEN NULL; END $$""",
        # For text that is too short to have a trigram.
        """CREATE OR REPLACE FUNCTION characters_and_pairs(text) RETURNS text[]
            LANGUAGE sql IMMUTABLE STRICT AS $$
                SELECT characters || ARRAY(SELECT unnest(characters) || unnest(characters[2:] || ''::text))
                FROM string_to_array($1, NULL) AS characters
            $$""",
        f'CREATE INDEX ix_{index}_short ON {index} USING gin (characters_and_pairs(search_text) COLLATE "C")',
        # It also inserts, so that it wins over an indexer that is copying the old text at this moment.
        f"""CREATE FUNCTION {index}_update() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                INSERT INTO {index} VALUES (new.id, new.search_text)
                ON CONFLICT (id) DO UPDATE SET search_text = excluded.search_text;
                RETURN NULL;
            END $$""",
        f"""CREATE TRIGGER {index}_update AFTER UPDATE OF search_text ON {table}
            FOR EACH ROW WHEN (old.search_text != new.search_text) EXECUTE FUNCTION {index}_update()""",
    ]
