# shellcheck shell=bash
# Installs what the scripts need from the system's package manager, and only when it is missing.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# install_packages APT DNF BREW: each argument is that manager's package names.
install_packages() {
  local packages
  if command -v apt-get >/dev/null; then
    read -ra packages <<<"$1"
    echo "Installing $1" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
  elif command -v dnf >/dev/null; then
    read -ra packages <<<"$2"
    as_root dnf install -y "${packages[@]}"
  elif command -v brew >/dev/null; then
    read -ra packages <<<"$3"
    brew install "${packages[@]}"
  else
    echo "Found no apt-get, dnf or brew. Install $1 yourself, then run this again." >&2
    return 1
  fi >&2
}

# need COMMAND APT [DNF [BREW]]
need() {
  PATH=$PATH:/usr/sbin command -v "$1" >/dev/null || install_packages "$2" "${3:-$2}" "${4:-${3:-$2}}"
}

# Sets PG_BIN, unless it is set, to the newest installed PostgreSQL server that has MERGE.
find_postgres() {
  [ -z "${PG_BIN:-}" ] || return 0
  local initdb version newest=14
  for initdb in "$(command -v initdb)" /usr/lib/postgresql/*/bin/initdb /usr/pgsql-*/bin/initdb \
    {/opt/homebrew,/usr/local}/opt/postgresql*/bin/initdb; do
    [ -x "$initdb" ] || continue
    version=$("$initdb" --version | sed -E 's/^[^0-9]*([0-9]+).*/\1/')
    if [ "$version" -gt "$newest" ]; then
      newest=$version
      PG_BIN=$(dirname "$(readlink -f "$initdb")")
    fi
  done
  [ -n "${PG_BIN:-}" ]
}

need_postgres() {
  find_postgres || install_packages postgresql "postgresql-server postgresql-contrib" postgresql@17
  if ! find_postgres; then
    echo "siltline needs PostgreSQL 15 or later. Install it, and set PG_BIN to the folder that holds initdb." >&2
    return 1
  fi
  export PG_BIN
}

# MariaDB, unless MYSQL_BIN names another server. The tests start their own, and use no installed service.
need_mysql() {
  [ -n "${MYSQL_BIN:-}" ] || need mariadb-install-db mariadb-server mariadb-server mariadb
}

# conda_install FOLDER PACKAGE: from conda-forge. Fails if there is nothing to install it with.
conda_install() {
  local conda
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  echo "Installing $2" >&2
  "$conda" create --quiet --yes --prefix "$1" --channel conda-forge "$2" >&2
}

# need_from_conda COMMAND PACKAGE: puts it on the PATH, installing it under target/ if it is missing.
need_from_conda() {
  local own=$PWD/target/$2
  PATH=$PATH:$own/bin
  command -v "$1" >/dev/null || conda_install "$own" "$2"
}

# Sets WEED, unless it is set, to SeaweedFS's program, which serves S3 to the tests. Debian and Fedora lack it.
need_seaweedfs() {
  local own=$PWD/target/seaweedfs
  WEED=${WEED:-$(command -v weed || echo "$own/bin/weed")}
  export WEED
  [ ! -x "$WEED" ] || return 0
  if conda_install "$own" seaweedfs; then
    return 0
  elif command -v brew >/dev/null; then
    brew install seaweedfs >&2
    WEED=$(command -v weed)
  else
    echo "SeaweedFS could not be installed with micromamba, conda or brew, so the test of S3 is left out." >&2
    return 1
  fi
}

# Puts promtool on the PATH. Debian's package is only unpacked, under target/, since installing it would start a server.
need_promtool() {
  local own=$PWD/target/prometheus package=prometheus
  PATH=$PATH:$own/usr/bin
  if ! command -v promtool >/dev/null && command -v apt-get >/dev/null; then
    echo "Installing promtool" >&2
    as_root apt-get update -qq
    # From Debian 13 on, it has a package of its own.
    [ -z "$(apt-cache search --names-only '^promtool$')" ] || package=promtool
    mkdir -p "$own"
    (cd "$own" && apt-get download -qq -o APT::Sandbox::User=root $package && dpkg-deb --extract ./*.deb . && rm ./*.deb)
  fi
  need promtool prometheus golang-github-prometheus prometheus
}

# The dashboard's tests drive Chromium through the chromedriver on the PATH, or the one in CHROMEDRIVER.
need_browser() {
  [ -n "${CHROMEDRIVER:-}" ] ||
    need chromedriver "chromium chromium-driver" "chromium chromedriver" "chromedriver google-chrome"
}

# Sets AXE, unless it is set, to the script of axe-core, which judges the dashboard's accessibility.
need_axe() {
  local own=$PWD/target/axe
  export AXE=${AXE:-$own/node_modules/axe-core/axe.min.js}
  [ ! -e "$AXE" ] || return 0
  need npm npm npm node
  mkdir -p "$own"
  npm install --prefix "$own" --no-audit --no-fund --loglevel error axe-core@4 >&2
}

need_python() {
  python3 -c 'import ensurepip, tomllib' 2>/dev/null || install_packages python3-venv python3 python
}

# python_tools FOLDER PACKAGE…: a virtual environment that holds these packages.
python_tools() {
  [ -x "$1/bin/pip" ] || python3 -m venv "$1"
  "$1/bin/pip" install --quiet --no-compile "${@:2}"
}
