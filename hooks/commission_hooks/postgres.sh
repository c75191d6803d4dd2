#!/bin/sh
# Gives the workspace a PostgreSQL database of its own, and drops it at `down`. Needs psql.
#
# The server comes from DATABASE_URL, or else from separate variables such as DB_HOST and DB_DATABASE. The new database
# is a copy of POSTGRES_TEMPLATE, by default the one that they name, and the workspace's env file is pointed at it.
#
# also: post_down
set -eu
command -v psql >/dev/null || { echo "psql is not installed, or is not on PATH" >&2; exit 1; }

# Values go to awk through the environment, since arguments are visible to every user.
decoded() {
    TEXT=$1 LC_ALL=C awk 'BEGIN {
        text = ENVIRON["TEXT"]; hex = "0123456789abcdef"
        while (match(text, /%[0-9A-Fa-f][0-9A-Fa-f]/)) {
            pair = tolower(substr(text, RSTART + 1, 2))
            code = 16 * index(hex, substr(pair, 1, 1)) + index(hex, substr(pair, 2, 1)) - 17
            printf "%s%c", substr(text, 1, RSTART - 1), code
            text = substr(text, RSTART + 3)
        }
        printf "%s", text
    }'
}

read_url() {
    address=${DATABASE_URL%%\?*}
    query=${DATABASE_URL#"$address"}
    rest=${address#*://}
    authority=${rest%%/*}
    case $rest in */*) named=${rest#*/} ;; *) named= ;; esac

    case $authority in *@*)
        login=${authority%@*}
        export PGUSER="$(decoded "${login%%:*}")"
        case $login in *:*) export PGPASSWORD="$(decoded "${login#*:}")" ;; esac
    esac
    server=${authority##*@}
    case $server in *\]) ;; *:*) export PGPORT="${server##*:}"; server=${server%:*} ;; esac
    server=${server#\[}
    if [ -n "$server" ]; then export PGHOST="$(decoded "${server%\]}")"; fi

    # Frameworks add options of their own to the URL, which psql would refuse.
    options="${query#\?}&"
    while [ -n "$options" ]; do
        option=${options%%&*}
        options=${options#*&}
        case $option in
            host=*) export PGHOST="$(decoded "${option#*=}")" ;;
            port=*) export PGPORT="${option#*=}" ;;
            user=*) export PGUSER="$(decoded "${option#*=}")" ;;
            password=*) export PGPASSWORD="$(decoded "${option#*=}")" ;;
            sslmode=*) export PGSSLMODE="${option#*=}" ;;
        esac
    done
}

# These are the names that Laravel, the postgres image, most Django projects and libpq use.
read_parts() {
    named=${DB_DATABASE:-${POSTGRES_DB:-${DB_NAME:-${PGDATABASE:-}}}}
    : "${named:?the env file needs a DATABASE_URL that names the server and the database to copy}"
    export PGHOST="${DB_HOST:-${POSTGRES_HOST:-${POSTGRES_SERVER:-${PGHOST:-localhost}}}}"
    export PGPORT="${DB_PORT:-${POSTGRES_PORT:-${PGPORT:-5432}}}"
    export PGUSER="${DB_USERNAME:-${DB_USER:-${POSTGRES_USER:-${PGUSER:-}}}}"
    export PGPASSWORD="${DB_PASSWORD:-${POSTGRES_PASSWORD:-${PGPASSWORD:-}}}"
}

if [ -n "${DATABASE_URL:-}" ]; then read_url; else read_parts; fi

# Both names end in the slug, so nothing but this workspace's own database is ever dropped.
# A name holds 63 bytes, and a slug at most 40.
stem=${named%"_$COMMISSION_SLUG"}
template=${POSTGRES_TEMPLATE:-$(decoded "${stem:-template1}")}
database=$(printf '%.22s' "$(printf %s "${stem:-db}" | tr -c 'A-Za-z0-9_' _)")_$COMMISSION_SLUG

sql() {
    printf '%s\n' "$1" | PGDATABASE=postgres psql --no-psqlrc --no-password --quiet --tuples-only --no-align \
        --set ON_ERROR_STOP=1 --set database="$database" --set template="$template"
}

if [ "${1:-post_up}" != post_up ]; then
    sql 'DROP DATABASE IF EXISTS :"database" WITH (FORCE)'
    exit
fi

sql 'DROP DATABASE IF EXISTS :"database" WITH (FORCE)' 2>/dev/null || true
# On a new machine the project's own database may be yet to be made.
exists=$(sql "SELECT count(*) FROM pg_database WHERE datname = :'template'")
if [ "$exists" = 0 ] && [ -z "${POSTGRES_TEMPLATE:-}" ]; then
    echo "There is no database $template to copy, so $database starts empty."
    template=template0
fi
busy=$(sql "SELECT count(*) FROM pg_stat_activity WHERE datname = :'template'")
if [ "$busy" = 0 ]; then
    sql 'CREATE DATABASE :"database" TEMPLATE :"template"'
else
    # PostgreSQL will not clone a database that someone is connected to, such as the main checkout's server.
    sql 'CREATE DATABASE :"database" TEMPLATE template0'
    # A failure in the first half of a pipe would go unseen, so it is passed on as bad SQL.
    { PGDATABASE=$template pg_dump --no-password || echo 'the dump failed;'; } |
        PGDATABASE=$database psql --no-psqlrc --no-password --quiet --set ON_ERROR_STOP=1 >/dev/null
fi

# An env file may name the database more than once, and the application may read any of them.
repoint() {
    if [ -n "$2" ] && [ "$2" = "$named" ]; then echo "$1=$database"; fi
}
{
    if [ -n "${DATABASE_URL:-}" ]; then
        printf "DATABASE_URL='%s'\n" "${address%%://*}://$authority/$database$query"
    fi
    repoint DB_DATABASE "${DB_DATABASE:-}"
    repoint POSTGRES_DB "${POSTGRES_DB:-}"
    repoint DB_NAME "${DB_NAME:-}"
    repoint PGDATABASE "${PGDATABASE:-}"
} >>"$COMMISSION_EXPORT"
