"""The tables of dago's own workspace, as the statements that lead from each version to the next.

A released version's statements never change. Times are text from `database.as_text`.
"""

APPLICATION_ID = 0x6461676F  # "dago", so that another program's database is never written to

_VERSION_1 = (
    """CREATE TABLE clock (latest TEXT NOT NULL)""",
    """INSERT INTO clock VALUES ('1970-01-01T00:00:00.000000Z')""",
    # `document` is shaped like agent.json. `folded_name` is for case-blind search.
    """CREATE TABLE agents (
        id TEXT PRIMARY KEY,
        folded_name TEXT NOT NULL,
        document TEXT NOT NULL,
        owner TEXT,
        visibility TEXT NOT NULL,
        archived_at TEXT,
        revision TEXT NOT NULL,
        created_at TEXT NOT NULL,
        updated_at TEXT NOT NULL
    )""",
    """CREATE INDEX agents_by_name ON agents (folded_name, id)""",
    """CREATE INDEX agents_by_creation ON agents (created_at, id)""",
    """CREATE INDEX agents_by_update ON agents (updated_at, id)""",
    """CREATE TABLE commits (
        agent_id TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
        number INTEGER NOT NULL,
        hash TEXT NOT NULL,
        parent TEXT,
        author TEXT,
        created_at TEXT NOT NULL,
        PRIMARY KEY (agent_id, number)
    ) WITHOUT ROWID""",
    """CREATE TABLE blobs (hash TEXT PRIMARY KEY, content BLOB NOT NULL)""",
    # One row for each version of a path, alive from commit `added` until commit `removed`,
    # so that a commit costs what it changes. A row is a file (`blob`) or a linked skill (`link`).
    """CREATE TABLE entries (
        agent_id TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
        path TEXT NOT NULL,
        added INTEGER NOT NULL,
        removed INTEGER,
        blob TEXT REFERENCES blobs,
        size INTEGER NOT NULL,
        link TEXT,
        PRIMARY KEY (agent_id, path, added)
    )""",
    """CREATE INDEX current_entries ON entries (agent_id, removed, path)""",
    """CREATE INDEX entries_by_blob ON entries (blob)""",
    """CREATE TABLE mcp_servers (
        id TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        url TEXT NOT NULL,
        auth_type TEXT NOT NULL,
        headers TEXT NOT NULL,
        created_at TEXT NOT NULL,
        updated_at TEXT NOT NULL
    )""",
    """CREATE TABLE mcp_tool_cache (
        server_id TEXT PRIMARY KEY REFERENCES mcp_servers ON DELETE CASCADE,
        tools TEXT NOT NULL,
        fetched_at TEXT NOT NULL
    )""",
    # No foreign key: on the deepagents API a thread outlives its agent.
    """CREATE TABLE threads (
        id TEXT PRIMARY KEY,
        agent_id TEXT NOT NULL,
        status TEXT NOT NULL,
        test_run INTEGER NOT NULL DEFAULT 0,
        metadata TEXT NOT NULL DEFAULT '{}',
        created_at TEXT NOT NULL,
        updated_at TEXT NOT NULL
    )""",
    """CREATE INDEX threads_by_agent ON threads (agent_id)""",
)

_VERSION_2 = (
    """CREATE TABLE api_keys (
        hash TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        role TEXT NOT NULL,
        created_at TEXT NOT NULL,
        expires_at TEXT,
        revoked_at TEXT
    )""",
    """CREATE TABLE audit (
        at TEXT PRIMARY KEY,
        actor TEXT,
        action TEXT NOT NULL,
        subject TEXT NOT NULL,
        detail TEXT
    )""",
    """CREATE TABLE paused_agents (
        agent_id TEXT PRIMARY KEY REFERENCES agents ON DELETE CASCADE
    )""",
    # All are JSON. Since format 3, `state` is always NULL.
    """ALTER TABLE threads ADD COLUMN prompt TEXT""",
    """ALTER TABLE threads ADD COLUMN interrupts TEXT""",
    """ALTER TABLE threads ADD COLUMN error TEXT""",
    """ALTER TABLE threads ADD COLUMN state TEXT""",
    # One for each set of filters, so that a page costs the same among any number of threads.
    """CREATE INDEX threads_by_time ON threads (test_run, updated_at, id)""",
    """CREATE INDEX threads_by_status ON threads (status, test_run, updated_at, id)""",
    """DROP INDEX threads_by_agent""",
    """CREATE INDEX threads_by_agent ON threads (agent_id, test_run, updated_at, id)""",
    """CREATE INDEX threads_by_both ON threads (agent_id, status, test_run, updated_at, id)""",
    # `kind` is message, subagent (one of its messages), decision or error. `item` is its JSON.
    """CREATE TABLE transcripts (
        thread_id TEXT NOT NULL REFERENCES threads ON DELETE CASCADE,
        number INTEGER NOT NULL,
        key TEXT NOT NULL,
        kind TEXT NOT NULL,
        run_id TEXT,
        at TEXT,
        item TEXT NOT NULL,
        PRIMARY KEY (thread_id, number),
        UNIQUE (thread_id, key)
    )""",
    # These two are laid out as LangGraph's SqliteSaver has them, since it reads them.
    """CREATE TABLE checkpoints (
        thread_id TEXT NOT NULL REFERENCES threads ON DELETE CASCADE,
        checkpoint_ns TEXT NOT NULL,
        checkpoint_id TEXT NOT NULL,
        parent_checkpoint_id TEXT,
        type TEXT,
        checkpoint BLOB,
        metadata BLOB,
        PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id)
    )""",
    """CREATE TABLE writes (
        thread_id TEXT NOT NULL REFERENCES threads ON DELETE CASCADE,
        checkpoint_ns TEXT NOT NULL,
        checkpoint_id TEXT NOT NULL,
        task_id TEXT NOT NULL,
        task_path TEXT NOT NULL,
        idx INTEGER NOT NULL,
        channel TEXT NOT NULL,
        type TEXT,
        value BLOB,
        PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id, task_id, idx)
    )""",
    """CREATE TABLE replicas (
        id TEXT PRIMARY KEY,
        beats INTEGER NOT NULL,
        started_at TEXT NOT NULL
    )""",
    # A run outlives its thread and its agent, as a record of usage. Its `input` ends with it.
    # Removing a replica takes its runs from it. `frames` counts the rows of its stream.
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY,
        thread_id TEXT NOT NULL,
        agent_id TEXT NOT NULL,
        revision TEXT NOT NULL,
        model TEXT NOT NULL,
        status TEXT NOT NULL,
        durable INTEGER NOT NULL,
        replica TEXT REFERENCES replicas ON DELETE SET NULL,
        attempt INTEGER NOT NULL DEFAULT 0,
        frames INTEGER NOT NULL DEFAULT 0,
        steps INTEGER NOT NULL DEFAULT 0,
        max_steps INTEGER,
        usage TEXT NOT NULL DEFAULT '[]',
        started_by TEXT,
        created_at TEXT NOT NULL,
        started_at TEXT,
        ended_at TEXT,
        error TEXT,
        input TEXT
    )""",
    """CREATE UNIQUE INDEX unfinished_runs ON runs (thread_id) WHERE ended_at IS NULL""",
    """CREATE INDEX runs_by_thread ON runs (thread_id, created_at)""",
    """CREATE INDEX runs_by_time ON runs (created_at)""",
    """CREATE INDEX runs_by_replica ON runs (replica) WHERE replica IS NOT NULL""",
    # The calls that an unfinished run has sent and that are not safe to send again.
    """CREATE TABLE run_calls (
        run_id TEXT NOT NULL REFERENCES runs,
        key TEXT NOT NULL,
        PRIMARY KEY (run_id, key)
    )""",
    # A served run's stream, in batches. It is kept for a short while, for clients that reconnect.
    """CREATE TABLE run_frames (
        run_id TEXT NOT NULL REFERENCES runs,
        number INTEGER NOT NULL,
        frames TEXT NOT NULL,
        PRIMARY KEY (run_id, number)
    )""",
    # `thread_id` is empty for a file that all threads share. Any other row is that thread's own
    # view of the path, where no `content` means deleted.
    """CREATE TABLE memories (
        agent_id TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
        thread_id TEXT NOT NULL,
        path TEXT NOT NULL,
        updated_at TEXT NOT NULL,
        content BLOB,
        PRIMARY KEY (agent_id, thread_id, path)
    )""",
    """CREATE INDEX memories_by_thread ON memories (thread_id)""",
    # `document` is the JSON of a Schedule.
    """CREATE TABLE schedules (
        id TEXT PRIMARY KEY,
        agent_id TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
        name TEXT NOT NULL,
        document TEXT NOT NULL,
        last_run_at TEXT,
        last_thread_id TEXT,
        UNIQUE (agent_id, name)
    )""",
)

# Version 2 cannot read the cost that a run's `usage` now holds.
_VERSION_3 = (
    # `agents` is a JSON list of the names or ids that an application's key may call.
    """ALTER TABLE api_keys ADD COLUMN agents TEXT NOT NULL DEFAULT '[]'""",
    """ALTER TABLE api_keys ADD COLUMN may_approve INTEGER NOT NULL DEFAULT 0""",
    """ALTER TABLE api_keys ADD COLUMN show_tools INTEGER NOT NULL DEFAULT 0""",
    """ALTER TABLE api_keys ADD COLUMN max_runs INTEGER""",
    # The owner, which a run takes from its thread. Both are NULL for operators.
    """ALTER TABLE threads ADD COLUMN app TEXT""",
    """ALTER TABLE threads ADD COLUMN end_user TEXT""",
    """ALTER TABLE runs ADD COLUMN app TEXT""",
    """ALTER TABLE runs ADD COLUMN end_user TEXT""",
    """CREATE INDEX threads_by_app ON threads (app, test_run, updated_at, id)
        WHERE app IS NOT NULL""",
    """CREATE INDEX threads_by_user ON threads (end_user, test_run, updated_at, id)
        WHERE end_user IS NOT NULL""",
    """CREATE INDEX runs_by_user ON runs (end_user) WHERE end_user IS NOT NULL""",
    """CREATE INDEX runs_by_day
        ON runs (substr(created_at, 1, 10), agent_id, revision, model, app, end_user)""",
    # The owner joins the key of `memories`, where it is empty for operators.
    """ALTER TABLE memories RENAME TO old_memories""",
    """CREATE TABLE memories (
        agent_id TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
        app TEXT NOT NULL,
        end_user TEXT NOT NULL,
        thread_id TEXT NOT NULL,
        path TEXT NOT NULL,
        updated_at TEXT NOT NULL,
        content BLOB,
        PRIMARY KEY (agent_id, app, end_user, thread_id, path)
    )""",
    """INSERT INTO memories
        SELECT agent_id, '', '', thread_id, path, updated_at, content FROM old_memories""",
    """DROP TABLE old_memories""",
    """CREATE INDEX memories_by_thread ON memories (thread_id)""",
    """ALTER TABLE mcp_servers ADD COLUMN forward_user INTEGER NOT NULL DEFAULT 0""",
    # How a stdio server is started, as JSON. Its variables are in `headers`.
    """ALTER TABLE mcp_servers ADD COLUMN command TEXT""",
    # A commit keeps the agent's settings too, and an entry the digest of its meaning. Both are NULL
    # in older rows.
    """ALTER TABLE commits ADD COLUMN document TEXT""",
    """ALTER TABLE entries ADD COLUMN digest TEXT""",
    # `sealed` holds the URL and the secret. `events` are words, and none means all.
    """CREATE TABLE webhooks (
        id TEXT PRIMARY KEY,
        origin TEXT NOT NULL,
        events TEXT NOT NULL,
        format TEXT NOT NULL,
        sealed TEXT NOT NULL,
        enabled INTEGER NOT NULL DEFAULT 1,
        error TEXT,
        created_at TEXT NOT NULL
    )""",
    # No foreign key, or removing a webhook could fail the end of a run that had just read it.
    """CREATE TABLE deliveries (
        webhook_id TEXT NOT NULL,
        event_id TEXT NOT NULL,
        event TEXT NOT NULL,
        tries INTEGER NOT NULL DEFAULT 0,
        due_at TEXT NOT NULL,
        PRIMARY KEY (webhook_id, event_id)
    )""",
    """CREATE INDEX deliveries_by_time ON deliveries (webhook_id, due_at)""",
    # `announced` is the highest limit that an event has told of on that day.
    """CREATE TABLE daily_costs (
        agent_id TEXT PRIMARY KEY REFERENCES agents ON DELETE CASCADE,
        day TEXT NOT NULL,
        cost DOUBLE PRECISION NOT NULL,
        announced DOUBLE PRECISION NOT NULL
    )""",
    # The steps, seconds and cost since the prompt, those of the runs before a pause included.
    """ALTER TABLE runs ADD COLUMN spent TEXT NOT NULL DEFAULT '[]'""",
    # OAuth tokens and unfinished sign-ins, as the MCP SDK keys them. `value` is sealed.
    """CREATE TABLE mcp_logins (
        server_id TEXT NOT NULL REFERENCES mcp_servers ON DELETE CASCADE,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        expires_at TEXT,
        PRIMARY KEY (server_id, key)
    )""",
    # A thread's status is in dago's words, not LangGraph's.
    """UPDATE threads SET status = CASE status
        WHEN 'busy' THEN 'running' WHEN 'interrupted' THEN 'paused' ELSE 'failed' END
        WHERE status <> 'idle'""",
    # A stream holds events, not LangGraph's frames. An unfinished run's goes on from here.
    """UPDATE run_frames SET frames = '[]'""",
    # A thread's /workspace. Threads share no content, so deleting one leaves nothing of it.
    """CREATE TABLE thread_blobs (
        thread_id TEXT NOT NULL REFERENCES threads ON DELETE CASCADE,
        digest TEXT NOT NULL,
        content BLOB NOT NULL,
        PRIMARY KEY (thread_id, digest)
    )""",
    # `kind` is file, program, link or folder. A file is `given` unless the agent wrote it.
    """CREATE TABLE thread_files (
        thread_id TEXT NOT NULL REFERENCES threads ON DELETE CASCADE,
        path TEXT NOT NULL,
        kind TEXT NOT NULL,
        digest TEXT NOT NULL,
        size INTEGER NOT NULL,
        written_at TEXT NOT NULL,
        given INTEGER NOT NULL,
        PRIMARY KEY (thread_id, path)
    )""",
    "DROP TABLE mcp_tool_cache",
    # See `RequestRow`. `absence` marks that a client has left and none has been seen since.
    """CREATE TABLE requests (
        run_id TEXT PRIMARY KEY,
        thread_id TEXT NOT NULL REFERENCES threads ON DELETE CASCADE,
        key TEXT UNIQUE,
        digest TEXT,
        background INTEGER NOT NULL,
        files TEXT NOT NULL,
        echo TEXT NOT NULL,
        absence TEXT
    )""",
    """CREATE INDEX requests_by_thread ON requests (thread_id)""",
    """CREATE INDEX requests_by_digest ON requests (digest)""",
    # The requests that were lately told to try again.
    """CREATE TABLE refusals (at TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (at, digest))""",
    # An agent is not live while its first deploy is only a candidate. Nothing lists it then.
    """ALTER TABLE agents ADD COLUMN live INTEGER NOT NULL DEFAULT 1""",
    # A candidate. `changes` is the write that makes it live, and `judge` what its runs have shown.
    """CREATE TABLE rollouts (
        agent_id TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
        revision TEXT NOT NULL,
        state TEXT NOT NULL,
        content TEXT NOT NULL,
        parts TEXT NOT NULL,
        commit_hash TEXT NOT NULL,
        changes TEXT NOT NULL,
        fingerprint TEXT,
        live_revision TEXT,
        follows TEXT,
        share INTEGER NOT NULL,
        promote_after INTEGER,
        monitors TEXT NOT NULL DEFAULT '[]',
        judge TEXT NOT NULL DEFAULT '{}',
        staged_by TEXT,
        staged_at TEXT NOT NULL,
        started_at TEXT,
        ended_by TEXT,
        ended_at TEXT,
        reason TEXT,
        PRIMARY KEY (agent_id, revision)
    )""",
    """CREATE UNIQUE INDEX running_rollouts ON rollouts (agent_id) WHERE state = 'running'""",
    # `rollout` is the candidate's revision, on both sides. A run has it while the rollout runs.
    """ALTER TABLE threads ADD COLUMN rollout TEXT""",
    """ALTER TABLE threads ADD COLUMN on_candidate INTEGER NOT NULL DEFAULT 0""",
    """ALTER TABLE runs ADD COLUMN rollout TEXT""",
    # `grading` is what the rubrics of monitors used on a run, in the form of `usage`.
    """ALTER TABLE runs ADD COLUMN grading TEXT NOT NULL DEFAULT '[]'""",
    """ALTER TABLE runs ADD COLUMN judged INTEGER NOT NULL DEFAULT 0""",
    """CREATE INDEX unjudged_runs ON runs (agent_id, rollout, ended_at)
        WHERE rollout IS NOT NULL AND judged = 0""",
    # `measure` is 0 for failed runs, and then a monitor's. `turn` is the run that took the prompt.
    """CREATE TABLE rollout_failures (
        thread_id TEXT NOT NULL REFERENCES threads ON DELETE CASCADE,
        measure INTEGER NOT NULL,
        turn TEXT NOT NULL,
        at TEXT NOT NULL,
        PRIMARY KEY (thread_id, measure, turn)
    )""",
    # The rubrics that are still to be graded.
    """CREATE TABLE rollout_grades (
        run_id TEXT NOT NULL,
        measure INTEGER NOT NULL,
        thread_id TEXT NOT NULL REFERENCES threads ON DELETE CASCADE,
        due_at TEXT NOT NULL,
        PRIMARY KEY (thread_id, run_id, measure)
    )""",
    """CREATE INDEX rollout_grades_by_run ON rollout_grades (run_id)""",
    # The checkpoints hold the same. The column stays, since SQLite before 3.35 cannot drop one.
    """UPDATE threads SET state = NULL WHERE state IS NOT NULL""",
)

_VERSIONS = (_VERSION_1, _VERSION_2, _VERSION_3)
VERSION = len(_VERSIONS)


def statements(*, since: int) -> list[str]:
    """What brings a database of that version up to date. A blank one has version 0."""
    return [statement for version in _VERSIONS[since:] for statement in version]


_CREATED = [s.split()[2] for s in statements(since=0) if s.startswith("CREATE TABLE")]
# Each comes after those that it refers to. Format 3 dropped the cache of tools.
TABLES = tuple(table for table in dict.fromkeys(_CREATED) if table != "mcp_tool_cache")
