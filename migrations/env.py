"""Alembic's entry point. The service runs it with its own connection; see `store/schema.py`."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
with context.begin_transaction():
    context.run_migrations()
