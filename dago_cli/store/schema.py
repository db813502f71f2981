"""The tables of the local workspace. A change here needs a new VERSION and a migration."""

VERSION = 1
APPLICATION_ID = 0x6461676F  # "dago", so that another program's database is never written to

STATEMENTS = (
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
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)
