#!/bin/sh
# Starts the relay under a game panel. Its arguments go to `craftbus init`, the first time. docs/deploy.md has the steps.
set -eu

set -- --first-port "$SERVER_PORT" "$@"
for tarball in craftbus-*.tgz; do
  [ node_modules/.package-lock.json -nt "$tarball" ] || npm install --prefix . "./$tarball"
done
[ -f craftbus.toml ] || node_modules/.bin/craftbus init "$@"
# Not through npx, which does not pass every signal on. Only a clean stop leaves craftbus.state here for the next start.
exec node_modules/.bin/craftbus relay
