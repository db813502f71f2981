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
INSERT INTO "agents" VALUES('38f1e40c-3427-4633-b294-aff28ded7654','triage','{"name": "Triage", "model": "openai:gpt-5.5", "permissions": {"visibility": "user"}, "extras": {"dago_deployment_id": "0123456789abcdef0123456789abcdef"}}','00000000-0000-4000-8000-000000000001','user',NULL,'6e3285a3fccf6d1d','2026-12-25T19:06:34.712198Z','2026-12-25T19:06:34.714410Z');
INSERT INTO "agents" VALUES('87dde018-05d0-4994-93cf-f74c7a99294c','retired','{"name": "Retired"}','00000000-0000-4000-8000-000000000001','tenant','2026-12-25T19:06:34.718082Z','13d155dfe27be897','2026-12-25T19:06:34.716296Z','2026-12-25T19:06:34.718082Z');
CREATE TABLE blobs (hash TEXT PRIMARY KEY, content BLOB NOT NULL);
INSERT INTO "blobs" VALUES('96fb1c7f068c5ce63e2b45fc4aea602d48d5302be6ca033f3e1f0c7148558a49',X'42652062726965662E0A');
INSERT INTO "blobs" VALUES('7763c8ca8f464e6eb9f819d7c77f68ec682c592024646d3b239f449a2d86e1e2',X'4F6C642E0A');
INSERT INTO "blobs" VALUES('f32bf5e09516390e83144b4a66afea2f104e1b229bc809baed4f8efb0f3a1d39',X'4265206B696E642E0A');
INSERT INTO "blobs" VALUES('ad91235e882292469812e16da0b8fc77075a7c6d6f8760c24be14a5c792508cf',X'89504E4700');
INSERT INTO "blobs" VALUES('1b5f59562ff494238f81e8ffc5d2975fdd0bd2184db394d8439094a1e2cdd0e5',X'48656C702E0A');
CREATE TABLE clock (latest TEXT NOT NULL);
INSERT INTO "clock" VALUES('2026-12-25T19:06:34.731864Z');
CREATE TABLE commits (
        agent_id TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
        number INTEGER NOT NULL,
        hash TEXT NOT NULL,
        parent TEXT,
        author TEXT,
        created_at TEXT NOT NULL,
        PRIMARY KEY (agent_id, number)
    ) WITHOUT ROWID;
INSERT INTO "commits" VALUES('38f1e40c-3427-4633-b294-aff28ded7654',1,'f7455314d07af1f1d391747b90d19db78fbd909c2d0be7027fa5a3995710ed84',NULL,NULL,'2026-12-25T19:06:34.712198Z');
INSERT INTO "commits" VALUES('38f1e40c-3427-4633-b294-aff28ded7654',2,'db2058381c49bb48f4fcecf0dd99dabdc2e24a347d8bb185909cfab982a33ef9','f7455314d07af1f1d391747b90d19db78fbd909c2d0be7027fa5a3995710ed84',NULL,'2026-12-25T19:06:34.714410Z');
INSERT INTO "commits" VALUES('87dde018-05d0-4994-93cf-f74c7a99294c',1,'09318e8ec76246c182dc031aa053fb7c4eb0b35599caafc19ba809068e5b533b',NULL,NULL,'2026-12-25T19:06:34.716296Z');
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
INSERT INTO "entries" VALUES('38f1e40c-3427-4633-b294-aff28ded7654','AGENTS.md',1,2,'96fb1c7f068c5ce63e2b45fc4aea602d48d5302be6ca033f3e1f0c7148558a49',10,NULL);
INSERT INTO "entries" VALUES('38f1e40c-3427-4633-b294-aff28ded7654','notes.md',1,2,'7763c8ca8f464e6eb9f819d7c77f68ec682c592024646d3b239f449a2d86e1e2',5,NULL);
INSERT INTO "entries" VALUES('38f1e40c-3427-4633-b294-aff28ded7654','AGENTS.md',2,NULL,'f32bf5e09516390e83144b4a66afea2f104e1b229bc809baed4f8efb0f3a1d39',9,NULL);
INSERT INTO "entries" VALUES('38f1e40c-3427-4633-b294-aff28ded7654','logo.png',2,NULL,'ad91235e882292469812e16da0b8fc77075a7c6d6f8760c24be14a5c792508cf',5,NULL);
INSERT INTO "entries" VALUES('38f1e40c-3427-4633-b294-aff28ded7654','skills/shared',2,NULL,NULL,0,'shared');
INSERT INTO "entries" VALUES('38f1e40c-3427-4633-b294-aff28ded7654','skills/shared/SKILL.md',2,NULL,'1b5f59562ff494238f81e8ffc5d2975fdd0bd2184db394d8439094a1e2cdd0e5',6,NULL);
INSERT INTO "entries" VALUES('87dde018-05d0-4994-93cf-f74c7a99294c','AGENTS.md',1,NULL,'96fb1c7f068c5ce63e2b45fc4aea602d48d5302be6ca033f3e1f0c7148558a49',10,NULL);
CREATE TABLE mcp_servers (
        id TEXT PRIMARY KEY,
        name TEXT NOT NULL,
        url TEXT NOT NULL,
        auth_type TEXT NOT NULL,
        headers TEXT NOT NULL,
        created_at TEXT NOT NULL,
        updated_at TEXT NOT NULL
    );
INSERT INTO "mcp_servers" VALUES('57491cab-5d78-4555-ae73-1a87aa2c49b6','docs','https://mcp.example.com/mcp','headers','[{"key": "Authorization", "value": "Bearer sample"}]','2026-12-25T19:06:34.729737+00:00','2026-12-25T19:06:34.729737+00:00');
CREATE TABLE mcp_tool_cache (
        server_id TEXT PRIMARY KEY REFERENCES mcp_servers ON DELETE CASCADE,
        tools TEXT NOT NULL,
        fetched_at TEXT NOT NULL
    );
INSERT INTO "mcp_tool_cache" VALUES('57491cab-5d78-4555-ae73-1a87aa2c49b6','[{"name": "search", "description": "Search the docs.", "inputSchema": {"type": "object"}}]','2026-12-25T19:06:34.712198Z');
CREATE TABLE threads (
        id TEXT PRIMARY KEY,
        agent_id TEXT NOT NULL,
        status TEXT NOT NULL,
        test_run INTEGER NOT NULL DEFAULT 0,
        metadata TEXT NOT NULL DEFAULT '{}',
        created_at TEXT NOT NULL,
        updated_at TEXT NOT NULL
    );
INSERT INTO "threads" VALUES('a85f542c-18c6-4fb9-9c47-3a3077716508','38f1e40c-3427-4633-b294-aff28ded7654','idle',1,'{}','2026-12-25T19:06:34.731864Z','2026-12-25T19:06:34.731864Z');
CREATE INDEX agents_by_name ON agents (folded_name, id);
CREATE INDEX agents_by_creation ON agents (created_at, id);
CREATE INDEX agents_by_update ON agents (updated_at, id);
CREATE INDEX current_entries ON entries (agent_id, removed, path);
CREATE INDEX entries_by_blob ON entries (blob);
CREATE INDEX threads_by_agent ON threads (agent_id);
COMMIT;
