"""The schema, as the steps that build it. A store's level is the number of steps it has taken.

Append only. Times are microseconds since 1970, UTC.
"""

MIGRATIONS: tuple[str, ...] = (
    """
    CREATE TABLE projects (
        key         INTEGER PRIMARY KEY,
        name        TEXT NOT NULL,
        prefix      TEXT NOT NULL UNIQUE CHECK (prefix <> '' AND instr(prefix, '-') = 0),
        git_dir     TEXT UNIQUE,
        root        TEXT,
        last_number INTEGER NOT NULL DEFAULT 0,
        created_at  INTEGER NOT NULL
    ) STRICT;

    CREATE TABLE tasks (
        key          INTEGER PRIMARY KEY,
        id           TEXT NOT NULL UNIQUE,
        project      INTEGER NOT NULL REFERENCES projects,
        status       TEXT NOT NULL DEFAULT 'open'
                     CHECK (status IN ('open', 'in_progress', 'review', 'done', 'cancelled')),
        priority     INTEGER NOT NULL CHECK (priority BETWEEN 0 AND 4),
        parent       INTEGER REFERENCES tasks CHECK (parent <> key),
        scratch      INTEGER NOT NULL DEFAULT 0 CHECK (scratch IN (0, 1)),
        version      INTEGER NOT NULL DEFAULT 1,
        created_at   INTEGER NOT NULL,
        updated_at   INTEGER NOT NULL,
        closed_at    INTEGER,
        closed_by    TEXT,
        close_reason TEXT,
        replaced_by  INTEGER REFERENCES tasks,
        type         TEXT NOT NULL,
        title        TEXT NOT NULL,
        description  TEXT NOT NULL DEFAULT '',
        CHECK ((closed_at IS NOT NULL) = (status IN ('done', 'cancelled'))),
        CHECK (closed_at IS NOT NULL OR coalesce(closed_by, close_reason, replaced_by) IS NULL)
    ) STRICT;
    CREATE INDEX tasks_unfinished ON tasks (project, priority, created_at) WHERE closed_at IS NULL;
    CREATE INDEX tasks_by_parent ON tasks (parent, closed_at) WHERE parent IS NOT NULL;

    CREATE TABLE links (
        task   INTEGER NOT NULL REFERENCES tasks,
        target INTEGER NOT NULL REFERENCES tasks,
        type   TEXT NOT NULL,
        PRIMARY KEY (task, target),
        CHECK (task <> target)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX links_by_target ON links (target);

    -- A task's latest claim. It stays when it ends, so that a late holder can be told from a superseded one.
    CREATE TABLE claims (
        task         INTEGER PRIMARY KEY REFERENCES tasks,
        id           TEXT NOT NULL,
        actor        TEXT NOT NULL,
        session      TEXT,
        lease        INTEGER NOT NULL,
        claimed_at   INTEGER NOT NULL,
        heartbeat_at INTEGER NOT NULL,
        expires_at   INTEGER,
        ended        INTEGER NOT NULL DEFAULT 0 CHECK (ended IN (0, 1))
    ) STRICT;

    CREATE TABLE events (
        cursor      INTEGER PRIMARY KEY,
        ts          INTEGER NOT NULL,
        occurred_at INTEGER NOT NULL,
        task        INTEGER NOT NULL REFERENCES tasks,
        actor       TEXT NOT NULL,
        type        TEXT NOT NULL,
        payload     TEXT NOT NULL
    ) STRICT;
    CREATE INDEX events_by_task ON events (task);

    CREATE TRIGGER tasks_keep_identity BEFORE UPDATE ON tasks
    WHEN new.id <> old.id OR new.project <> old.project OR new.created_at <> old.created_at
    BEGIN SELECT raise(ABORT, 'a task keeps its id, project and creation time'); END;
    CREATE TRIGGER tasks_count_versions BEFORE UPDATE ON tasks WHEN new.version <> old.version + 1
    BEGIN SELECT raise(ABORT, 'an update raises the version by one'); END;
    CREATE TRIGGER tasks_stay BEFORE DELETE ON tasks
    BEGIN SELECT raise(ABORT, 'tasks are never deleted'); END;
    CREATE TRIGGER events_stay BEFORE DELETE ON events
    BEGIN SELECT raise(ABORT, 'the log is append-only'); END;
    CREATE TRIGGER events_stay_unchanged BEFORE UPDATE ON events
    BEGIN SELECT raise(ABORT, 'the log is append-only'); END;
    """,
)
