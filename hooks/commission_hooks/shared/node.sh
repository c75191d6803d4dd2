# What the Node.js recipes share. They source this file.
. "$(dirname "$0")/shared/install.sh"

# A workspace is for development, and these would leave out the tools that it needs.
if [ "${NODE_ENV:-}" = production ]; then unset NODE_ENV; fi
unset npm_config_production NPM_CONFIG_PRODUCTION YARN_PRODUCTION
# Corepack would add a `packageManager` field to package.json.
export COREPACK_ENABLE_AUTO_PIN=0
hide node_modules
