"""A shell function that lets `commission workspace cd` change the shell's own folder."""

_POSIX = """\
commission() {
    case "${1-} ${2-}" in
        "workspace cd" | "ws cd")
            shift 2
            set -- "$(command commission workspace path "$@")" && [ -n "$1" ] && cd -- "$1" ;;
        *) command commission "$@" ;;
    esac
}
"""
_FISH = """\
function commission
    if contains -- "$argv[1]" workspace ws; and test "$argv[2]" = cd
        set --local place (command commission workspace path $argv[3..]); and cd -- $place
    else
        command commission $argv
    end
end
"""
FUNCTIONS = {"bash": _POSIX, "zsh": _POSIX, "fish": _FISH}
