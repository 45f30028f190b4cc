#!/bin/sh
# Starts $WATCHGATE_CHROMIUM as the user "nobody", for a worker that runs as root: Chromium has no sandbox for root.
# The temporary profile is its home directory, so everything that it writes is removed with the profile.
set -eu
for argument; do
    case $argument in --user-data-dir=*) profile=${argument#*=} ;; esac
done
chown 65534:65534 "$profile"
cd "$profile"
HOME=$profile TMPDIR=$profile exec setpriv --reuid=65534 --regid=65534 --clear-groups "$WATCHGATE_CHROMIUM" "$@"
