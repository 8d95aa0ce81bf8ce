"""The tables, and all SQL. Only the bulk write and the connection set-up differ between stores."""
