# shellcheck shell=bash
# Throwaway PostgreSQL servers on loopback. Call `need_postgres` first.

# PostgreSQL refuses to run as root.
as_server() {
  if [ "$(id -u)" = 0 ]; then (cd / && runuser -u nobody -- "$@"); else "$@"; fi
}

unused_port() {
  python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# start_postgres FOLDER PORT SUPERUSER [SETTING…]: any account must be able to reach the new folder's parent.
start_postgres() {
  mkdir "$1"
  [ "$(id -u)" != 0 ] || chown nobody "$1"
  as_server "$PG_BIN/initdb" --pgdata "$1" --username "$3" --auth trust --encoding UTF8 --no-locale --no-sync >/dev/null
  printf '%s\n' "port = $2" "listen_addresses = '127.0.0.1'" "unix_socket_directories = ''" "fsync = off" \
    "timezone = 'UTC'" "${@:4}" >>"$1/postgresql.conf"
  as_server "$PG_BIN/pg_ctl" start --silent --wait --pgdata "$1" --log "$1/server.log" || {
    cat "$1/server.log" >&2
    return 1
  }
}

# stop_servers FOLDER: stops each server directly beneath it.
stop_servers() {
  local pid_file
  for pid_file in "$1"/*/postmaster.pid; do
    [ ! -e "$pid_file" ] || as_server "$PG_BIN/pg_ctl" stop --silent --mode immediate --pgdata "${pid_file%/*}" || true
  done
}
