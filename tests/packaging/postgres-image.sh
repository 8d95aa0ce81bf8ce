# What the `postgres` image does with its POSTGRES_* variables, done with this machine's Postgres.
set -eu
export PGDATA=/var/lib/postgresql/data
as_postgres="setpriv --reuid postgres --regid postgres --clear-groups"

install -d -o postgres -m 700 "$PGDATA" /run/postgresql
cd "$PGDATA"
if [ ! -e PG_VERSION ]; then
    echo "$POSTGRES_PASSWORD" > /run/password
    chown postgres /run/password
    $as_postgres initdb --username "$POSTGRES_USER" --pwfile /run/password --auth trust --encoding UTF8 --no-sync
    echo "host all all all scram-sha-256" >> pg_hba.conf
    echo "CREATE DATABASE \"$POSTGRES_DB\"" | $as_postgres postgres --single postgres
fi
# Mapped files stay in the volume, where shared memory would outlive a killed server.
exec $as_postgres postgres -c listen_addresses='*' -c dynamic_shared_memory_type=mmap
