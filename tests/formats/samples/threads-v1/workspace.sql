PRAGMA application_id = 1684105071;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE agents (
        id TEXT PRIMARY KEY,
        folded_name TEXT NOT NULL,
        document TEXT NOT NULL,
        owner TEXT,
        visibility TEXT NOT NULL,
        archived_at TEXT,
        revision TEXT NOT NULL,
        created_at TEXT NOT NULL,
        updated_at TEXT NOT NULL
    );
INSERT INTO "agents" VALUES('33f5325e-48fb-41ae-8dfe-e71c00437fa4','helper','{"name": "helper", "model": "openai:main"}','00000000-0000-4000-8000-000000000001','tenant',NULL,'5c0d0c5afa1d5fb1','2026-12-26T08:59:34.247653Z','2026-12-26T08:59:34.247653Z');
CREATE TABLE blobs (hash TEXT PRIMARY KEY, content BLOB NOT NULL);
INSERT INTO "blobs" VALUES('95832d038fbf7e6529e6969b4a52374ac92395cde5e732ce59bca9d74fdde6b3',X'4D41494E');
INSERT INTO "blobs" VALUES('7b069e270d94ab32fb92edd44c8a09cd7c5c983d76f9af56d7987368f17c27b1',X'7B22746F6F6C73223A205B5D2C2022696E746572727570745F636F6E666967223A207B22656469745F66696C65223A20747275657D7D');
CREATE TABLE clock (latest TEXT NOT NULL);
INSERT INTO "clock" VALUES('2026-12-26T08:59:40.762182Z');
CREATE TABLE commits (
        agent_id TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
        number INTEGER NOT NULL,
        hash TEXT NOT NULL,
        parent TEXT,
        author TEXT,
        created_at TEXT NOT NULL,
        PRIMARY KEY (agent_id, number)
    ) WITHOUT ROWID;
INSERT INTO "commits" VALUES('33f5325e-48fb-41ae-8dfe-e71c00437fa4',1,'f13792d827108a8238149a329937051b38a6c0ed3dcf0988fc5e29f61e4b0c9c',NULL,NULL,'2026-12-26T08:59:34.247653Z');
CREATE TABLE entries (
        agent_id TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
        path TEXT NOT NULL,
        added INTEGER NOT NULL,
        removed INTEGER,
        blob TEXT REFERENCES blobs,
        size INTEGER NOT NULL,
        link TEXT,
        PRIMARY KEY (agent_id, path, added)
    );
INSERT INTO "entries" VALUES('33f5325e-48fb-41ae-8dfe-e71c00437fa4','AGENTS.md',1,NULL,'95832d038fbf7e6529e6969b4a52374ac92395cde5e732ce59bca9d74fdde6b3',4,NULL);
INSERT INTO "entries" VALUES('33f5325e-48fb-41ae-8dfe-e71c00437fa4','tools.json',1,NULL,'7b069e270d94ab32fb92edd44c8a09cd7c5c983d76f9af56d7987368f17c27b1',54,NULL);
CREATE TABLE mcp_servers (
        id TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        url TEXT NOT NULL,
        auth_type TEXT NOT NULL,
        headers TEXT NOT NULL,
        created_at TEXT NOT NULL,
        updated_at TEXT NOT NULL
    );
CREATE TABLE mcp_tool_cache (
        server_id TEXT PRIMARY KEY REFERENCES mcp_servers ON DELETE CASCADE,
        tools TEXT NOT NULL,
        fetched_at TEXT NOT NULL
    );
CREATE TABLE threads (
        id TEXT PRIMARY KEY,
        agent_id TEXT NOT NULL,
        status TEXT NOT NULL,
        test_run INTEGER NOT NULL DEFAULT 0,
        metadata TEXT NOT NULL DEFAULT '{}',
        created_at TEXT NOT NULL,
        updated_at TEXT NOT NULL
    );
INSERT INTO "threads" VALUES('115a986b-6d0b-4fe7-b01f-937f85c581f2','33f5325e-48fb-41ae-8dfe-e71c00437fa4','interrupted',0,'{}','2026-12-26T08:59:34.373079Z','2026-12-26T08:59:40.762182Z');
CREATE INDEX agents_by_name ON agents (folded_name, id);
CREATE INDEX agents_by_creation ON agents (created_at, id);
CREATE INDEX agents_by_update ON agents (updated_at, id);
CREATE INDEX current_entries ON entries (agent_id, removed, path);
CREATE INDEX entries_by_blob ON entries (blob);
CREATE INDEX threads_by_agent ON threads (agent_id);
COMMIT;
