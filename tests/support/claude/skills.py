"""Skills: uploaded as files, downloaded as a zip, and deleted even while agents use them."""

import io
import re
import zipfile

import yaml

from tests.support.claude.messages import Refusal, require
from tests.support.claude.state import found, page, route


@route("POST", "/skills", "skill_create")
def create(state, request):
    head, files = _checked(request.body["files"])
    label = request.body.get("display_name") or head["name"]
    require(len(label) <= 255, "display_name: 255 characters at most.")
    skill = state.add(state.skills, "skill", "skill", display_name=label, source={"type": "custom"})
    del skill["archived_at"]
    _add_version(state, skill, head, files)
    return skill


@route("POST", "/skills/{skill_id}/versions", "skills.version_create")
def create_version(state, request, skill_id):
    return _add_version(state, found(state.skills, skill_id), *_checked(request.body["files"]))


@route("GET", "/skills", "skill_list")
def list_skills(state, request):
    return page(state.skills.values(), request.query, most=1000)


@route("GET", "/skills/{skill_id}")
def retrieve(state, request, skill_id):
    return found(state.skills, skill_id)


@route("GET", "/skills/{skill_id}/versions", "skills.version_list")
def versions(state, request, skill_id):
    return page(_versions(state, skill_id).values(), request.query, most=1000)


@route("GET", "/skills/{skill_id}/versions/{version}/content")
def download(state, request, skill_id, version):
    require(not state.refuses_downloads, "This credential cannot download skills.", 403)
    require(version != "latest", "Name a version by its id.")
    found(_versions(state, skill_id), version)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, data in state.skill_files[version].items():
            archive.writestr(path, data)
    return content.getvalue()


@route("DELETE", "/skills/{skill_id}")
def delete(state, request, skill_id):
    for version in _versions(state, skill_id):
        del state.skill_versions[version]
    del state.skills[skill_id]
    return {"id": skill_id, "skill_id": skill_id, "type": "skill_deleted"}


def _versions(state, skill_id):
    found(state.skills, skill_id)
    return {key: v for key, v in state.skill_versions.items() if v["skill_id"] == skill_id}


def _add_version(state, skill, head, files):
    version = {
        "id": state.new_id("skver"),
        "type": "skill_version",
        "skill_id": skill["id"],
        "created_at": state.now(),
        "name": head["name"],
        "description": head["description"],
    }
    state.skill_versions[version["id"]], state.skill_files[version["id"]] = version, files
    skill |= {"latest_version_id": version["id"], "updated_at": version["created_at"]}
    return version


def _checked(parts):
    files = dict(parts)
    if len(parts) == 1 and parts[0][0].endswith(".zip"):
        with zipfile.ZipFile(io.BytesIO(parts[0][1])) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    require(sum(map(len, files.values())) < 30_000_000, "A skill must be under 30 MB.", 413)
    folders = {path.partition("/")[0] for path in files}
    require(len(folders) == 1, "All files must be in one folder.")
    folder = folders.pop()
    text = files.get(f"{folder}/SKILL.md", b"").decode()
    fenced = re.match(r"---\n(.*?)\n---(\n|\Z)", text, re.DOTALL)
    require(fenced, "SKILL.md must start with frontmatter.")
    try:
        head = yaml.load(fenced[1], Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError:
        raise Refusal("SKILL.md: the frontmatter is not YAML.") from None
    name, description = head.get("name"), head.get("description")
    require(name == folder, "SKILL.md: the name must be that of the folder.")
    require(re.fullmatch("[a-z0-9-]{1,64}", name), "SKILL.md: the name is not valid.")
    require(not re.search("claude|anthropic", name), "SKILL.md: the name holds a reserved word.")
    require(isinstance(description, str) and 0 < len(description) <= 1024, "Bad description.")
    require(not re.search("</?[A-Za-z][^<>]*>", description), "The description holds an XML tag.")
    return head, files
