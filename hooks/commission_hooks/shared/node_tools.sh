# Prints what decides, apart from the project's files, what a Node.js recipe installs. Only a digest of it is stored.
node --version
for tool in node npm yarn bun; do
    path=$(command -v "$tool") && ls -lLin "$path"
done
prefix=$(dirname "$(dirname "$(command -v node)")")
cat ~/.npmrc ~/.yarnrc ~/.yarnrc.yml ~/.bunfig.toml /etc/npmrc "$prefix/etc/npmrc" \
    "${npm_config_userconfig:-${NPM_CONFIG_USERCONFIG:-/dev/null}}"
env | grep -iE '^(npm_config|yarn|bun|node)_' | sort
