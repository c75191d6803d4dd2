#!/bin/sh
# Installs a Ruby project's gems, exactly as locked, wherever Bundler is set to put them.
#
# ecosystem: ruby
# inputs: Gemfile.lock Gemfile gems.locked gems.rb *.gemspec .ruby-version .bundle/config
# writes: Gemfile.lock
set -eu
. "$(dirname "$0")/shared/install.sh"
need bundle
# An inherited path names another checkout's Gemfile.
unset BUNDLE_GEMFILE
hide .bundle vendor vendor/bundle
preserve Gemfile.lock gems.locked

# What `bundle config set --local` wrote, such as where gems go and which groups to leave out, is seldom committed.
settings=${COMMISSION_ROOT:-}/$(git rev-parse --show-prefix).bundle/config
if [ -f "$settings" ] && [ ! -e .bundle/config ]; then
    mkdir -p .bundle
    cp -p "$settings" .bundle/config
fi

if is_tracked Gemfile.lock || is_tracked gems.locked; then export BUNDLE_FROZEN=true; fi
bundle check >/dev/null 2>&1 || bundle install
# Without the lock file, Bundler could not tell which revision of a gem from git it has installed.
if grep -qsx GIT Gemfile.lock gems.locked; then preserved=; fi
