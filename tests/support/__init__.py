"""A real repository and a private store, driven through the installed command."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import apsw
import psutil
import pytest

BIN = Path(sys.executable).parent
COMMISSION = str(BIN / "commission")
DAEMON, KEEPER = "-m commission.commissiond", "-m commission.workspace.keeper"
# Far beyond what anything takes on a loaded machine; it only keeps a broken test from hanging.
PATIENCE = 60
# With these variables, commission's processes find the system to be as macOS is. See the file in that folder.
AS_MACOS = {"PYTHONPATH": str(Path(__file__).parent / "as_macos")}
# For a test of what macOS cannot do. `.ci/portable-tests` runs the others once more as on macOS.
linux_only = pytest.mark.skipif(sys.platform != "linux" or "as_macos" in sys.modules, reason="needs Linux")


def require(program):
    """The path of a program that a machine with only Python and git lacks. Without it, the test is skipped."""
    __tracebackhide__ = True  # So that the summary names the test's line, not this one.
    return shutil.which(program) or pytest.skip(f"needs {program}")


def pid_namespace():
    """The words that run a command with pids of its own, as in a sandbox. Without that right, the test is skipped."""
    __tracebackhide__ = True
    for rights in ([], ["--map-root-user"]):
        words = [require("unshare"), *rights, "--pid", "--fork", "--mount-proc"]
        if subprocess.run([*words, "true"], capture_output=True).returncode == 0:
            return words
    return pytest.skip("needs the right to make a pid namespace")


def eventually(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill(*pids):
    assert 1 not in pids, "that is the parent of an orphan, and not a process of the test"
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    eventually(lambda: not any(map(alive, pids)))


def freeze(*pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGSTOP)


def thaw(*pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def pid_in(path):
    """The pid that a command is about to write to a file."""
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def tree(folder):
    """Every file's content and mode, and every symlink's target, but not git's own."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(parent, name) for name in (*names, *folders) if name != ".git"):
            key = str(path.relative_to(folder))
            if path.is_symlink():
                found[key] = os.readlink(path)
            elif path.is_file():
                found[key] = (path.read_bytes(), path.stat().st_mode & 0o777)
    return found


class Machine:
    """One user's home folder and store. Everything that runs on it has that HOME."""

    def __init__(self, folder, *, daemon):
        self.folder = folder
        self.daemon = daemon
        self.data = folder / "data"
        home = folder / "home"
        home.mkdir()
        (home / ".gitconfig").write_text(
            "[user]\nname = test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
            '[protocol "file"]\nallow = always\n[gc]\nauto = 0\n[maintenance]\nauto = false\n'
        )
        self.env = {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "COMMISSION_DB": str(self.data / "commission.db"),
            # Hooks leave their traces here.
            "OUT": str(folder),
        } | ({} if daemon else {"COMMISSION_NO_DAEMON": "1"})
        self.output = []

    def repository(self, name="shop", *options, files=None):
        repository = Repository(self, self.folder / name)
        repository.root.mkdir(parents=True)
        repository.git("init", "-q", *options)
        repository.commit(
            files or {"app.py": "print('hello')\n", ".gitignore": ".env\n*.log\nnode_modules/\n"}
        )
        return repository

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == self.env["HOME"]:
                    found.append(process)
        return found

    def running(self, words=""):
        """The pid and parent of each process whose command line has these words."""
        found = {}
        for process in self.processes():
            with suppress(psutil.Error):
                if words in " ".join(process.cmdline()):
                    found[process.pid] = process.ppid()
        return found

    def go_without_daemon(self):
        """For a test of commands that run by themselves. Through the daemon, its set-up takes a fifth of the time."""
        self.shut_down()
        self.daemon = False
        self.env["COMMISSION_NO_DAEMON"] = "1"

    def lose_power(self):
        """End everything, with no chance for one process to react to another's death."""
        freeze(*self.running())
        self.shut_down()

    def shut_down(self):
        # Keepers bring the daemon back, so go round until nothing is left.
        while processes := self.processes():
            kill(*(process.pid for process in processes))


class Repository:
    def __init__(self, machine, root):
        self.machine = machine
        self.root = root
        self.out = machine.folder

    def sh(self, script, cwd=None):
        return self._program(["sh", "-ec", script], cwd)

    def git(self, *args, cwd=None):
        return self._program(["git", *args], cwd)

    def write(self, files, cwd=None):
        for name, content in files.items():
            path = Path(cwd or self.root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files, cwd=None):
        self.write(files, cwd)
        self.git("add", "-f", "--", *files, cwd=cwd)
        self.git("commit", "-qm", f"Change {', '.join(files)}", cwd=cwd)
        return self.git("rev-parse", "HEAD", cwd=cwd)

    def configure(self, *, trust=True, **workspace):
        """No spares unless a test asks, so that it can tell what is left."""
        self.write({".commission.json": json.dumps({"workspace": {"pool": 0, **workspace}})})
        if trust and workspace.keys() & {"hooks", "services"}:
            self.json("trust", "--yes")

    def start(self, *args, cwd=None, env=None, **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        } | options
        return subprocess.Popen(
            [COMMISSION, *map(str, args)],
            cwd=cwd or self.root,
            env=self.machine.env | (env or {}),
            start_new_session=True,
            encoding="utf-8",
            errors="replace",
            **options,
        )

    def run(self, *args, code=0, **options):
        with self.start(*args, **options) as process:
            try:
                out, err = process.communicate(timeout=PATIENCE * 3)
            finally:
                process.kill()
        self.machine.output += [out or "", err or ""]
        assert code is None or process.returncode == code, f"exit {process.returncode}\n{out}\n{err}"
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    def json(self, *args, **options):
        split = args.index("--") if "--" in args else len(args)
        return json.loads(self.run(*args[:split], "--json", *args[split:], **options).stdout)

    def refused(self, code, *args, **options):
        error = self.json(*args, code=2, **options)["error"]
        assert error["code"] == code, error
        assert error.keys() == {"code", "message", "missing", "hint"}
        return error

    def follow(self, refusal, **options):
        program, *args = shlex.split(refusal["hint"])
        assert program == "commission"
        return self.run(*args, **options)

    def add(self, title="A task", *args):
        return self.json("add", title, *args)["id"]

    def up(self, *args, **options):
        return self.json("workspace", "up", *(args or ("--new", "A task")), **options)

    def detach(self, script, *args, **options):
        which = args or ("--new", "A task")
        return self.json("workspace", "run", *which, "--detach", "--", "sh", "-c", script, **options)

    def ready_ids(self):
        return [task["id"] for task in self.json("ready")]

    def branches(self):
        return self.git("for-each-ref", "--format=%(refname:short)", "refs/heads").split()

    def worktrees(self):
        listing = self.git("worktree", "list", "--porcelain").splitlines()
        paths = [line.removeprefix("worktree ") for line in listing if line.startswith("worktree ")][1:]
        return [path for path in paths if path not in self.verifiers()]

    def records(self):
        """Those of tasks and spares. A verifier at rest is kept on purpose."""
        return [each for each in self._all_records() if each["path"] not in self.verifiers()]

    def verifiers(self):
        return [
            each["path"] for each in self._all_records() if each.get("verifier") and each["phase"] == "spare"
        ]

    def _all_records(self):
        path = self.machine.data / "workspaces.json"
        return json.loads(path.read_text())["workspaces"] if path.exists() else []

    def clone(self, name, *options):
        self.git("clone", "-q", *options, f"file://{self.root}", self.out / name)
        return Repository(self.machine, self.out / name)

    def sql(self, statement, *values):
        with closing(apsw.Connection(self.machine.env["COMMISSION_DB"])) as connection:
            connection.set_busy_timeout(PATIENCE * 1000)
            return connection.execute(statement, values).fetchall()

    def daemon_pid(self):
        return self.json("daemon", "status")["pid"]

    def assert_nothing_left(self):
        assert self.records() == []
        assert self.worktrees() == []
        assert self.branches() == ["main"]
        assert self.sql("SELECT task FROM claims WHERE NOT ended") == []
        assert sorted(map(str, self.machine.data.glob("worktrees/*/[!.]*"))) == sorted(self.verifiers())
        eventually(lambda: not list(self.machine.data.glob("worktrees/*/.*/*")))
        marked = []
        for process in self.machine.processes():
            with suppress(psutil.Error):
                marked += [process.cmdline()] if "COMMISSION_OWNER" in process.environ() else []
        assert marked == []

    def _program(self, argv, cwd):
        done = subprocess.run(
            argv, cwd=cwd or self.root, env=self.machine.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.removesuffix("\n")


class Server:
    """`commission serve` on a free port."""

    def __init__(self, repository, *args, **options):
        self.repository, self.errors = repository, repository.out / "serve.log"
        with self.errors.open("a") as errors:
            self.process = repository.start("serve", "--port", 0, "--json", *args, stderr=errors, **options)
        announced = json.loads(self.process.stdout.readline() or "null")
        assert announced, self.errors.read_text()
        self.url, self.link, self.clients = announced["url"], announced["link"], []

    def token(self, actor="agent", *options):
        return self.repository.json("token", "create", actor, *options)["token"]

    def client(self, actor="agent", *options):
        import httpx2

        headers = {"Authorization": f"Bearer {self.token(actor, *options)}"}
        self.clients.append(
            httpx2.Client(base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False)
        )
        return self.clients[-1]

    def close(self):
        for client in self.clients:
            client.close()
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE)
        assert "Traceback" not in self.errors.read_text(), self.errors.read_text()[-6000:]
