"""The schema, as the steps that build it. A store's level is the number of steps it has taken.

Append only. Times are microseconds since 1970, UTC.
"""


def _forbid(table: str, action: str, rule: str, when: str = "1") -> str:
    return (
        f"CREATE TRIGGER {table}_{rule.replace(' ', '_')} BEFORE {action} ON {table} WHEN {when}"
        f" BEGIN SELECT raise(ABORT, '{table} {rule}'); END;"
    )


def _commit(column: str) -> str:
    return f"{column} TEXT CHECK (length({column}) BETWEEN 7 AND 64 AND {column} NOT GLOB '*[^0-9a-f]*')"


_CLOSED = "(SELECT closed_at FROM tasks WHERE key = new.task) IS NOT NULL"

MIGRATIONS: tuple[str, ...] = (
    f"""
    CREATE TABLE projects (
        key         INTEGER PRIMARY KEY,
        name        TEXT NOT NULL,
        prefix      TEXT NOT NULL UNIQUE CHECK (prefix <> '' AND instr(prefix, '-') = 0),
        git_dir     TEXT UNIQUE,
        root        TEXT,
        last_number INTEGER NOT NULL DEFAULT 0,
        selection   TEXT NOT NULL DEFAULT 'priority' CHECK (selection IN ('priority', 'age', 'unblocks')),
        deploys     INTEGER NOT NULL DEFAULT 0 CHECK (deploys IN (0, 1)),
        created_at  INTEGER NOT NULL
    ) STRICT;

    -- A project's policy: the tasks whose attribute has this value are for people, or need approval.
    CREATE TABLE rules (
        project   INTEGER NOT NULL REFERENCES projects,
        effect    TEXT NOT NULL CHECK (effect IN ('human_only', 'needs_approval')),
        attribute TEXT NOT NULL CHECK (attribute IN ('all', 'type', 'priority', 'label')),
        value     TEXT NOT NULL,
        PRIMARY KEY (project, effect, attribute, value)
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE gates (
        project INTEGER NOT NULL REFERENCES projects,
        name    TEXT NOT NULL,
        kinds   TEXT NOT NULL CHECK (json_array_length(kinds) > 0),
        PRIMARY KEY (project, name)
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE custom_fields (
        project    INTEGER NOT NULL REFERENCES projects,
        key        TEXT NOT NULL,
        name       TEXT NOT NULL,
        type       TEXT NOT NULL CHECK (type IN ('text', 'number', 'boolean', 'choice', 'choices')),
        options    TEXT NOT NULL DEFAULT '[]',
        retired_at INTEGER,
        PRIMARY KEY (project, key),
        CHECK ((json_array_length(options) > 0) = (type IN ('choice', 'choices')))
    ) STRICT, WITHOUT ROWID;

    -- Long texts come last, so that reading any other column does not walk through them.
    CREATE TABLE tasks (
        key              INTEGER PRIMARY KEY,
        id               TEXT NOT NULL UNIQUE,
        project          INTEGER NOT NULL REFERENCES projects,
        parent           INTEGER REFERENCES tasks CHECK (parent <> key),
        closed_at        INTEGER,
        status           TEXT NOT NULL DEFAULT 'open'
                         CHECK (status IN ('open', 'in_progress', 'review', 'done', 'cancelled')),
        priority         INTEGER NOT NULL DEFAULT 2 CHECK (priority BETWEEN 0 AND 4),
        type             TEXT NOT NULL DEFAULT 'task'
                         CHECK (type IN ('task', 'bug', 'feature', 'chore', 'epic', 'decision')),
        scratch          INTEGER NOT NULL DEFAULT 0 CHECK (scratch IN (0, 1)),
        version          INTEGER NOT NULL DEFAULT 1,
        -- The version that last changed what an approval is about.
        revised          INTEGER NOT NULL DEFAULT 1,
        owner            TEXT,
        owner_only       INTEGER NOT NULL DEFAULT 0 CHECK (NOT owner_only OR owner IS NOT NULL),
        human_only       INTEGER NOT NULL DEFAULT 0,
        needs_approval   INTEGER NOT NULL DEFAULT 0,
        gate             TEXT,
        estimate_minutes INTEGER CHECK (estimate_minutes >= 0),
        created_at       INTEGER NOT NULL,
        updated_at       INTEGER NOT NULL,
        filed_by         TEXT,
        filed_model      TEXT,
        resolution       TEXT
                         CHECK (resolution IN ('completed', 'forced', 'dropped', 'replaced', 'duplicate')),
        closed_by        TEXT,
        closed_model     TEXT,
        replaced_by      INTEGER REFERENCES tasks,
        close_link       TEXT CHECK (close_link IS NULL OR status = 'done'),
        stage            TEXT CHECK (stage IN ('built', 'merged', 'live')),
        {_commit("delivery_commit")},
        {_commit("merge_commit")},
        pull_request     TEXT,
        built_at         INTEGER,
        merged_at        INTEGER,
        live_at          INTEGER,
        title            TEXT NOT NULL,
        touches          TEXT NOT NULL DEFAULT '[]' CHECK (json_type(touches) = 'array'),
        criteria         TEXT NOT NULL DEFAULT '[]' CHECK (json_type(criteria) = 'array'),
        fields           TEXT NOT NULL DEFAULT '{{}}' CHECK (json_type(fields) = 'object'),
        metadata         TEXT NOT NULL DEFAULT '{{}}' CHECK (json_type(metadata) = 'object'),
        close_reason     TEXT,
        description      TEXT NOT NULL DEFAULT '',
        acceptance       TEXT NOT NULL DEFAULT '',
        notes            TEXT NOT NULL DEFAULT '',
        design           TEXT NOT NULL DEFAULT '',
        CHECK ((closed_at IS NOT NULL) = (status IN ('done', 'cancelled'))),
        CHECK ((closed_at IS NOT NULL) = (resolution IS NOT NULL)),
        CHECK ((resolution IN ('completed', 'forced')) = (status = 'done')),
        CHECK (closed_at IS NOT NULL OR coalesce(closed_by, closed_model, close_reason, replaced_by) IS NULL),
        CHECK (CASE WHEN stage IS NULL
            THEN coalesce(delivery_commit, merge_commit, pull_request, built_at, merged_at, live_at) IS NULL
            ELSE status = 'done' AND coalesce(delivery_commit, pull_request) IS NOT NULL
                AND (stage <> 'merged' OR merged_at IS NOT NULL) AND (stage = 'live') = (live_at IS NOT NULL)
        END)
    ) STRICT;
    CREATE INDEX tasks_by_priority ON tasks (project, priority, created_at, key, parent) WHERE closed_at IS NULL;
    CREATE INDEX tasks_by_age ON tasks (project, created_at, key, parent) WHERE closed_at IS NULL;
    CREATE INDEX tasks_unfinished ON tasks (key, parent) WHERE closed_at IS NULL;
    CREATE INDEX tasks_finished ON tasks (project, closed_at) WHERE closed_at IS NOT NULL;
    CREATE INDEX tasks_by_parent ON tasks (parent, closed_at) WHERE parent IS NOT NULL;
    CREATE INDEX tasks_by_replacement ON tasks (replaced_by) WHERE replaced_by IS NOT NULL;
    CREATE INDEX tasks_by_stage ON tasks (project, closed_at) WHERE stage IS NOT NULL;
    -- The few that the inbox and the reports look for.
    CREATE INDEX tasks_notable ON tasks (key)
        WHERE status = 'review' OR needs_approval OR human_only OR resolution = 'forced';
    CREATE INDEX tasks_epics ON tasks (key) WHERE type = 'epic';
    CREATE INDEX tasks_by_commit ON tasks (delivery_commit) WHERE delivery_commit IS NOT NULL;
    CREATE INDEX tasks_by_merge_commit ON tasks (merge_commit) WHERE merge_commit IS NOT NULL;
    CREATE INDEX tasks_by_pull_request
        ON tasks (substr(pull_request, length(rtrim(pull_request, '0123456789')) + 1))
        WHERE pull_request IS NOT NULL;

    CREATE TABLE labels (
        task  INTEGER NOT NULL REFERENCES tasks,
        label TEXT NOT NULL,
        PRIMARY KEY (task, label)
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE links (
        task   INTEGER NOT NULL REFERENCES tasks,
        target INTEGER NOT NULL REFERENCES tasks,
        type   TEXT NOT NULL CHECK (type IN ('blocks', 'related', 'discovered-from', 'duplicates', 'supersedes')),
        PRIMARY KEY (task, target),
        CHECK (task <> target)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX links_by_target ON links (target, type);

    CREATE TABLE external_links (
        task  INTEGER NOT NULL REFERENCES tasks,
        url   TEXT NOT NULL CHECK (length(url) <= 2048 AND (url GLOB 'http://*' OR url GLOB 'https://*')),
        title TEXT NOT NULL DEFAULT '',
        kind  TEXT CHECK (kind IN ('pull-request', 'document', 'other')),
        PRIMARY KEY (task, url)
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE comments (
        key        INTEGER PRIMARY KEY,
        task       INTEGER NOT NULL REFERENCES tasks,
        author     TEXT NOT NULL,
        created_at INTEGER NOT NULL,
        text       TEXT NOT NULL
    ) STRICT;
    CREATE INDEX comments_by_task ON comments (task);

    CREATE TABLE evidence (
        task       INTEGER NOT NULL REFERENCES tasks,
        kind       TEXT NOT NULL,
        ref        TEXT NOT NULL,
        actor      TEXT NOT NULL,
        created_at INTEGER NOT NULL,
        PRIMARY KEY (task, kind, ref)
    ) STRICT, WITHOUT ROWID;

    -- A task can have two: one that covers its descendants too, and one for itself alone.
    CREATE TABLE holds (
        task   INTEGER NOT NULL REFERENCES tasks,
        alone  INTEGER NOT NULL CHECK (alone IN (0, 1)),
        until  INTEGER,
        actor  TEXT NOT NULL,
        reason TEXT NOT NULL,
        PRIMARY KEY (task, alone)
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE questions (
        task        INTEGER NOT NULL REFERENCES tasks,
        number      INTEGER NOT NULL,
        asked_by    TEXT NOT NULL,
        asked_at    INTEGER NOT NULL,
        answered_by TEXT,
        answered_at INTEGER,
        text        TEXT NOT NULL,
        choices     TEXT NOT NULL DEFAULT '[]' CHECK (json_type(choices) = 'array'),
        answer      TEXT CHECK ((answer IS NULL) = (answered_at IS NULL)),
        PRIMARY KEY (task, number)
    ) STRICT;
    CREATE INDEX questions_unanswered ON questions (task) WHERE answered_at IS NULL;

    CREATE TABLE approvals (
        key        INTEGER PRIMARY KEY,
        task       INTEGER NOT NULL REFERENCES tasks,
        approved   INTEGER NOT NULL CHECK (approved IN (0, 1)),
        actor      TEXT NOT NULL,
        created_at INTEGER NOT NULL,
        version    INTEGER NOT NULL,
        patch      TEXT,
        reason     TEXT
    ) STRICT;
    CREATE INDEX approvals_by_task ON approvals (task);

    -- A task's latest claim. It stays when it ends, so that a late holder can be told from a superseded one.
    CREATE TABLE claims (
        task         INTEGER PRIMARY KEY REFERENCES tasks,
        ended        INTEGER NOT NULL DEFAULT 0 CHECK (ended IN (0, 1)),
        expires_at   INTEGER,
        id           TEXT NOT NULL,
        actor        TEXT NOT NULL,
        session      TEXT,
        model        TEXT,
        lease        INTEGER NOT NULL,
        claimed_at   INTEGER NOT NULL,
        heartbeat_at INTEGER NOT NULL,
        fingerprint  TEXT,
        helper       TEXT,
        work         TEXT CHECK (json_type(work) = 'object'),
        CHECK (NOT ended OR coalesce(helper, work) IS NULL)
    ) STRICT;

    CREATE TABLE events (
        cursor      INTEGER PRIMARY KEY,
        ts          INTEGER NOT NULL,
        occurred_at INTEGER NOT NULL,
        project     INTEGER NOT NULL REFERENCES projects,
        task        INTEGER REFERENCES tasks,
        actor       TEXT NOT NULL,
        type        TEXT NOT NULL CHECK (type IN (
            'created', 'edited', 'claimed', 'released', 'transition', 'commented', 'evidence', 'held',
            'resumed', 'asked', 'answered', 'approved', 'rejected', 'delivery', 'attempt', 'configured'
        )),
        payload     TEXT NOT NULL
    ) STRICT;
    CREATE INDEX events_by_task ON events (task);

    -- What a write with an idempotency key answered. A derived key also notes how it left its tasks.
    CREATE TABLE receipts (
        key        TEXT PRIMARY KEY,
        request    TEXT NOT NULL,
        created_at INTEGER NOT NULL,
        expires_at INTEGER,
        cursor     INTEGER,
        tasks      TEXT,
        answer     TEXT NOT NULL
    ) STRICT;

    -- The one stored projection. Its rowid is the task's key, and it keeps no copy of the text.
    CREATE VIRTUAL TABLE search USING fts5 (
        title, body, content = '', contentless_delete = 1, tokenize = 'porter unicode61 remove_diacritics 2'
    );

    -- Inserting a false `ok` fails the transaction: a conditional update that missed its row would not.
    CREATE VIEW write_guard (ok, refusal) AS SELECT 1, '' WHERE 0;
    CREATE TRIGGER write_guard INSTEAD OF INSERT ON write_guard WHEN NOT new.ok
    BEGIN SELECT raise(ABORT, 'commission refused: ' || new.refusal); END;

    CREATE TRIGGER tasks_close AFTER UPDATE OF closed_at ON tasks WHEN new.closed_at IS NOT NULL BEGIN
        UPDATE claims SET ended = 1, helper = NULL, work = NULL WHERE task = new.key;
        DELETE FROM holds WHERE task = new.key;
    END;
    """
    + _forbid("claims", "INSERT", "are not taken on closed tasks", f"NOT new.ended AND {_CLOSED}")
    + _forbid("claims", "UPDATE OF ended", "are not revived on closed tasks", f"NOT new.ended AND {_CLOSED}")
    + _forbid("tasks", "UPDATE", "go up one version with each update", "new.version <> old.version + 1")
    + _forbid(
        "tasks",
        "UPDATE OF key, id, project, created_at",
        "keep their identity",
        "(new.key, new.id, new.project, new.created_at) <> (old.key, old.id, old.project, old.created_at)",
    )
    + _forbid(
        "custom_fields",
        "UPDATE",
        "keep their definition and stay retired",
        "(new.project, new.key, new.type, new.options) <> (old.project, old.key, old.type, old.options)"
        " OR old.retired_at IS NOT NULL AND new.retired_at IS NOT old.retired_at",
    )
    + "".join(_forbid(table, "UPDATE", "are never edited") for table in ("events", "comments"))
    + "".join(
        _forbid(table, "DELETE", "are never deleted")
        for table in ("tasks", "events", "comments", "custom_fields")
    ),
    """
    -- The changes that evidence was given for: those that were committed, and those with the uncommitted
    -- work. Empty for no changes. NULL if that was not recorded, and then the evidence always counts.
    ALTER TABLE evidence ADD COLUMN patch TEXT;
    ALTER TABLE evidence ADD COLUMN draft TEXT;

    ALTER TABLE holds ADD COLUMN by_person INTEGER NOT NULL DEFAULT 1 CHECK (by_person IN (0, 1));

    -- Whether a person took this claim and has launched no agent under it, and whether an agent has worked
    -- under this claim or an earlier one.
    ALTER TABLE claims ADD COLUMN by_person INTEGER NOT NULL DEFAULT 0 CHECK (by_person IN (0, 1));
    ALTER TABLE claims ADD COLUMN agent_worked INTEGER NOT NULL DEFAULT 0 CHECK (agent_worked IN (0, 1));
    UPDATE claims SET by_person = session IS NULL, agent_worked = session IS NOT NULL;

    -- Tasks whose text was changed after work on them began. `seen` is set when a holder starts from the new
    -- text, and `patch` and `draft` are the work as it was then.
    CREATE TABLE rewrites (
        task  INTEGER PRIMARY KEY REFERENCES tasks,
        actor TEXT NOT NULL,
        seen  INTEGER NOT NULL DEFAULT 0 CHECK (seen IN (0, 1)),
        patch TEXT,
        draft TEXT
    ) STRICT;

    -- A task's latest request to land, oldest first. It stays when it ends, for whoever waits on it.
    CREATE TABLE queue (
        key           INTEGER PRIMARY KEY,
        task          INTEGER NOT NULL UNIQUE REFERENCES tasks,
        state         TEXT NOT NULL
                      CHECK (state IN ('waiting', 'verifying', 'base_red', 'merging', 'landed', 'refused')),
        queued_at     INTEGER NOT NULL,
        base          TEXT NOT NULL,
        tip           TEXT NOT NULL,
        claim         TEXT,
        unattended    INTEGER NOT NULL CHECK (unattended IN (0, 1)),
        allow_secrets INTEGER NOT NULL CHECK (allow_secrets IN (0, 1)),
        requester     TEXT NOT NULL CHECK (json_type(requester) = 'object'),
        red_commit    TEXT CHECK ((red_commit IS NOT NULL) = (state = 'base_red')),
        merge         TEXT CHECK ((merge IS NOT NULL) = (state IN ('merging', 'landed'))),
        objection     TEXT CHECK ((objection IS NOT NULL) = (state IN ('base_red', 'refused')))
    ) STRICT;
    CREATE INDEX queue_pending ON queue (key) WHERE state NOT IN ('landed', 'refused');

    -- The tasks that fleets have filed because a base failed its checks at this commit.
    CREATE TABLE repairs (
        task       INTEGER PRIMARY KEY REFERENCES tasks,
        base       TEXT NOT NULL,
        red_commit TEXT NOT NULL
    ) STRICT;

    -- The log gets four more types, and SQLite cannot alter a CHECK.
    ALTER TABLE events RENAME TO old_events;
    CREATE TABLE events (
        cursor      INTEGER PRIMARY KEY,
        ts          INTEGER NOT NULL,
        occurred_at INTEGER NOT NULL,
        project     INTEGER NOT NULL REFERENCES projects,
        task        INTEGER REFERENCES tasks,
        actor       TEXT NOT NULL,
        type        TEXT NOT NULL CHECK (type IN (
            'created', 'edited', 'claimed', 'released', 'transition', 'commented', 'evidence', 'held',
            'resumed', 'asked', 'answered', 'approved', 'rejected', 'delivery', 'attempt', 'configured',
            'queued', 'dequeued', 'overridden', 'purged'
        )),
        payload     TEXT NOT NULL
    ) STRICT;
    INSERT INTO events SELECT * FROM old_events;
    DROP TABLE old_events;
    CREATE INDEX events_by_task ON events (task);
    """
    + _forbid("events", "UPDATE", "are never edited")
    + _forbid("events", "DELETE", "are never deleted"),
)
