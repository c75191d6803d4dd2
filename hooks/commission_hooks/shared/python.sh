# What the Python recipes share. They source this file.
. "$(dirname "$0")/shared/install.sh"

# Each of these would send packages to another environment, or pass its packages off as installed here.
unset VIRTUAL_ENV CONDA_PREFIX PYTHONHOME PYTHONPATH UV_PROJECT UV_PROJECT_ENVIRONMENT UV_WORKING_DIR
unset PIP_PREFIX PIP_PYTHON PIP_ROOT PIP_TARGET
export PIP_USER=0
# So would a link to one.
if [ -L .venv ]; then
    if is_tracked .venv; then
        echo ".venv is a committed link, so every workspace would change the environment that it leads to" >&2
        exit 1
    fi
    rm .venv
fi

# The extras and dependency groups that are installed. pip_install.py has the same names.
for_development='dev|develop|development|test|tests|testing'

hide .venv '*.egg-info' __pycache__ build
