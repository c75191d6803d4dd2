# What the recipes that install dependencies share. They source this file.

need() {
    command -v "$1" >/dev/null || { echo "$1 is not installed, or is not on PATH" >&2; exit 1; }
}

is_tracked() {
    git ls-files --error-unmatch -- "$1" >/dev/null 2>&1
}

# When the recipe ends, these files are put back as they are now, unless git ignores them. Tools write lock files
# unasked, and one that is new or changed would be committed with someone's work.
preserve() {
    preserved=$*
    copies=$(mktemp -d)
    for file in $preserved; do
        if [ -f "$file" ]; then cp -p "$file" "$copies/$file"; fi
    done
}

untracked() {
    git ls-files -z --others --exclude-standard --directory --no-empty-directory | tr '\0' '\n'
}

# When the recipe ends, each new folder of these names that git would offer to commit is made to ignore itself.
# One that git offers already may be someone's work: `setup` also runs in a workspace that is in use.
hide() {
    hidden=$*
    earlier=$(untracked | grep '/$' || true)
}

tidy() {
    set +e -f
    for file in $preserved; do
        if git check-ignore -q -- "$file"; then
            continue
        elif [ -f "$copies/$file" ]; then
            cmp -s "$copies/$file" "$file" || cp -p "$copies/$file" "$file"
        else
            rm -f "$file"
        fi
    done
    [ -z "$copies" ] || rm -rf "$copies"
    [ -n "$hidden" ] || return 0
    untracked | grep '/$' | while IFS= read -r path; do
        printf '%s\n' "$earlier" | grep -qxF -e "$path" && continue
        for name in $hidden; do
            case /$path in */$name/) [ -L "${path%/}" ] || echo '*' >"$path.gitignore" ;; esac
        done
    done
}

preserved= copies= hidden= earlier=
trap tidy EXIT
