"""Environments, vaults and credentials."""

from tests.support.claude.messages import require
from tests.support.claude.state import active, found, merged_metadata, page, route

_LIMITED = {"allow_mcp_servers": False, "allow_package_managers": False, "allowed_hosts": []}


@route("POST", "/environments", "environment_create")
def create_environment(state, request):
    body = request.body
    taken = any(other["name"] == body["name"] for other in state.environments.values())
    require(not taken, "An environment of this name exists.", 409)
    networking = (body.get("config") or {}).get("networking") or {"type": "unrestricted"}
    config = {
        "type": "cloud",
        "networking": (_LIMITED if networking["type"] == "limited" else {}) | networking,
        "packages": {manager: [] for manager in ("apt", "cargo", "gem", "go", "npm", "pip")},
    }
    fields = body | {"config": config, "metadata": merged_metadata({}, body.get("metadata"))}
    return state.add(state.environments, "env", "environment", **fields)


@route("GET", "/environments", "environment_list")
def list_environments(state, request):
    return page(state.environments.values(), request.query)


@route("GET", "/environments/{environment_id}")
def get_environment(state, request, environment_id):
    return found(state.environments, environment_id)


@route("POST", "/environments/{environment_id}/archive")
def archive_environment(state, request, environment_id):
    return state.archive(found(state.environments, environment_id))


@route("POST", "/vaults", "vault_create")
def create_vault(state, request):
    fields = request.body | {"metadata": merged_metadata({}, request.body.get("metadata"))}
    return state.add(state.vaults, "vlt", "vault", **fields)


@route("POST", "/vaults/{vault_id}", "vault_update")
def update_vault(state, request, vault_id):
    vault = active(state.vaults, vault_id)
    metadata = merged_metadata(vault["metadata"], request.body.get("metadata"))
    vault |= request.body | {"metadata": metadata}
    return vault


@route("GET", "/vaults", "vault_list")
def list_vaults(state, request):
    return page(state.vaults.values(), request.query)


@route("GET", "/vaults/{vault_id}")
def get_vault(state, request, vault_id):
    return found(state.vaults, vault_id)


@route("DELETE", "/vaults/{vault_id}")
def delete_vault(state, request, vault_id):
    for credential_id in _credentials(state, vault_id):
        del state.credentials[credential_id]
    del state.vaults[vault_id]
    return {"id": vault_id, "vault_id": vault_id, "type": "vault_deleted"}


@route("POST", "/vaults/{vault_id}/credentials", "vaults.credential_create")
def create_credential(state, request, vault_id):
    active(state.vaults, vault_id)
    auth, others = request.body["auth"], _credentials(state, vault_id).values()
    url = auth["mcp_server_url"]
    require(auth.get("token") or auth.get("access_token"), "auth: the token is empty.")
    require(len(others) < 20, "A vault holds 20 credentials at most.")
    require(all(o["auth"]["mcp_server_url"] != url for o in others), "The URL is taken.", 409)
    credential = state.add(
        state.credentials,
        "vcrd",
        "vault_credential",
        vault_id=vault_id,
        display_name=request.body.get("display_name"),
        metadata=merged_metadata({}, request.body.get("metadata")),
        auth={"type": auth["type"], "mcp_server_url": url} | _oauth_details(auth),
    )
    state.tokens[credential["id"]] = auth.get("token") or auth["access_token"]
    return credential


@route("GET", "/vaults/{vault_id}/credentials", "vaults.credential_list")
def list_credentials(state, request, vault_id):
    return page(_credentials(state, vault_id).values(), request.query)


@route("POST", "/vaults/{vault_id}/credentials/{credential_id}", "vaults.credential_update")
def update_credential(state, request, vault_id, credential_id):
    credential, body = found(_credentials(state, vault_id), credential_id), request.body
    if auth := body.get("auth"):
        require(auth["type"] == credential["auth"]["type"], "auth: the type cannot change.")
        state.tokens[credential_id] = auth.get("token") or state.tokens[credential_id]
    credential |= {
        "display_name": body.get("display_name", credential["display_name"]),
        "metadata": merged_metadata(credential["metadata"], body.get("metadata")),
        "updated_at": state.now(),
    }
    return credential


@route("DELETE", "/vaults/{vault_id}/credentials/{credential_id}")
def delete_credential(state, request, vault_id, credential_id):
    found(_credentials(state, vault_id), credential_id)
    del state.credentials[credential_id]
    ids = {"id": credential_id, "vault_credential_id": credential_id}
    return ids | {"type": "vault_credential_deleted"}


def _oauth_details(auth):
    """What is given back of an OAuth credential: all but its secrets."""
    shown = {"expires_at": auth["expires_at"]} if "expires_at" in auth else {}
    if refresh := auth.get("refresh"):
        method = {"token_endpoint_auth": {"type": refresh["token_endpoint_auth"]["type"]}}
        shown["refresh"] = {k: v for k, v in refresh.items() if k != "refresh_token"} | method
    return shown


def _credentials(state, vault_id):
    found(state.vaults, vault_id)
    return {key: item for key, item in state.credentials.items() if item["vault_id"] == vault_id}
