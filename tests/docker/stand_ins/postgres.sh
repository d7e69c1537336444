#!/bin/sh
# Debian's PostgreSQL, with the variables and the data folder of the official image.
set -eu
data=/var/lib/postgresql/data
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
as_postgres="setpriv --reuid postgres --regid postgres --init-groups"
install -d -o postgres -g postgres -m 700 "$data" /run/postgresql
if [ ! -e "$data/PG_VERSION" ]; then
  install -o postgres -m 400 "$POSTGRES_PASSWORD_FILE" /tmp/password
  $as_postgres initdb -D "$data" -U "$POSTGRES_USER" --pwfile /tmp/password -E UTF8 -A scram-sha-256
  echo "CREATE DATABASE $POSTGRES_DB" | $as_postgres postgres --single -D "$data" postgres
  echo "host all all all scram-sha-256" >>"$data/pg_hba.conf"
fi
exec $as_postgres postgres -D "$data" -c listen_addresses='*'
