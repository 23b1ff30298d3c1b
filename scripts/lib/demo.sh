# shellcheck shell=bash
# A throwaway demo for scripts that need a daemon to talk to.

# Sets `url`, and `scratch` to an empty folder. The demo and the folder last until the script exits.
# Arguments go to `siltline demo`.
start_demo() {
  need_postgres
  cargo build --locked
  scratch=$(mktemp -d)
  "${CARGO_TARGET_DIR:-target}/debug/siltline" demo --listen 127.0.0.1:0 "$@" >"$scratch/demo.log" 2>&1 &
  demo=$!
  trap 'kill $demo; wait; rm -rf "$scratch"' EXIT
  until url=$(sed -n 's/^Serving on //p' "$scratch/demo.log") && [ -n "$url" ]; do
    kill -0 $demo || { cat "$scratch/demo.log"; return 1; }
    sleep 0.2
  done
}
