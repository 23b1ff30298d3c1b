# shellcheck shell=bash
# Reads examples out of the manual, so that they are checked as they are written.

# example PAGE LANGUAGE [HEADING]: the page's blocks in that language, or those under that heading. Fails if there is none.
example() {
  awk -v fence="\`\`\`$2" -v wanted="${3:-}" '
    /^```/ { is_taken = !is_open && $0 == fence && (wanted == "" || heading == wanted); is_open = !is_open; next }
    !is_open && sub(/^#+ /, "") { heading = $0 }
    is_taken { print; found = 1 }
    END {
      if (!found) print FILENAME " has no " fence " block" (wanted == "" ? "" : " under " wanted) >"/dev/stderr"
      exit !found
    }' "$1"
}
