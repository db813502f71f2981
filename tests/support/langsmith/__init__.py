"""A strict stand-in for LangSmith's two agent APIs, Fleet and deepagents, and for its hub.

It follows the published specifications and clients, and keeps their hard edges, so that a deploy
which passes here has met them. It has never been compared with the hosted service. It assumes:

- Create ignores `Idempotency-Key`, so a repeated request makes a second agent.
- A list has at most 100 agents a page. Fleet stops at 500, filters by `audience`, and lists
  archived agents only with `is_archived=true`.
- The last PATCH wins, and replaces a nested object whole. Even an idle one makes a new `revision`,
  which is never a commit hash. A commit with a stale `parent_commit` is 409.
- `system_prompt`, `tools`, `subagents` and `skills` become files in the server's own formatting.
  Giving the same path under `files` too is 422.
- Fleet requires a model, and visibility defaults to `user`. Changing `permissions.identity`,
  `backend.type` or the sandbox's `scope` is 422.
- Fleet deletes an agent's threads with it, and deepagents keeps them.
- An MCP server's URL can be registered twice. Fleet's health passes over its own tools, but no run
  can call them.
- A run's `input` is reduced to the role and content of its messages. A prompt to a paused thread
  is 409, and so is a wrong number of decisions.

All keys act as one user. There is no OAuth, model catalogue, skill library, cloning or archiving.

The vendor's clients reach it too. `langsmith` needs `Langsmith(base_url=...)`, since it ignores
LANGSMITH_ENDPOINT, and `deepagents-cli` needs tests/support/vendor_site to trust the certificate.
"""
