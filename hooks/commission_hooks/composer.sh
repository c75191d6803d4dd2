#!/bin/sh
# Installs a PHP project into vendor, exactly as locked. If it has no lock file, none is left behind.
#
# ecosystem: php
# inputs: composer.lock composer.json
set -eu
. "$(dirname "$0")/shared/install.sh"
need composer
# These would name another checkout's files, or leave out the tools for development.
unset COMPOSER COMPOSER_VENDOR_DIR COMPOSER_BIN_DIR COMPOSER_NO_DEV
hide vendor
preserve composer.lock
# A lock file that is not committed is from an earlier run, and may not fit composer.json any more.
is_tracked composer.lock || rm -f composer.lock
composer install --no-interaction --no-progress
