"""Storage. SQLite and PostgreSQL differ in this package alone."""
