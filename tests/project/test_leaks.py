import json
import random
import string

import pytest
from cryptography.hazmat.primitives import serialization as s
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from dago_cli.core.leaks import find_leak
from dago_cli.project.load.loader import load_project
from tests.support.projects import edit_agent, skill, write_files


def noise(size, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(size).choices(alphabet, k=size))


def pem(key, form, encryption=None):
    return key.private_bytes(s.Encoding.PEM, form, encryption or s.NoEncryption()).decode()


HEX = "0123456789abcdef"
ED25519 = ed25519.Ed25519PrivateKey.from_private_bytes(noise(32).encode())
EC = ec.derive_private_key(int(noise(60, HEX), 16), ec.SECP256R1())
TOKEN = "ghp_" + noise(36)
KEYS = {
    "langsmith": f"lsv2_pt_{noise(32, HEX)}_{noise(10, HEX)}",
    "openai": "sk-proj-" + noise(156),
    "openai-old": f"sk-{noise(20)}T3BlbkFJ{noise(20)}",
    "anthropic": f"sk-ant-api03-{noise(93)}AA",
    "github": TOKEN,
    "github-fine": f"github_pat_{noise(22)}_{noise(59)}",
    "aws": "AKIA" + noise(16, string.ascii_uppercase + "234567"),
    "aws-secret": "aws_secret_access_key = " + noise(40),
    "pkcs8": pem(ED25519, s.PrivateFormat.PKCS8),
    "openssh": pem(ED25519, s.PrivateFormat.OpenSSH),
    "encrypted": pem(EC, s.PrivateFormat.TraditionalOpenSSL, s.BestAvailableEncryption(b"x")),
    "in-json": json.dumps({"private_key": pem(EC, s.PrivateFormat.PKCS8)}),
}


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_real_keys_are_found(kind, encoding):
    assert find_leak(f"one\r\nkey: {KEYS[kind]}\r\n".encode(encoding)).line == 2


@pytest.mark.parametrize(
    "text",
    [
        "lsv2_pt_... or sk-ant-api03-... or sk-proj-YOUR_KEY",
        "lsv2_pt_" + "0" * 32 + "_" + "0" * 10,
        "sk-" + "x" * 48,
        "ghp_" + string.digits[1:] + "0" + string.ascii_lowercase,
        "AKIA" + "IOSFODNN7EXAMPLE",
        "task-" + noise(48),
        "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----",
        f"-----BEGIN PRIVATE KEY-----\n{noise(64)}...\n-----END PRIVATE KEY-----",
        "-----BEGIN PRIVATE KEY-----\n" + "paste the whole key here " * 4 + "\n-----END ",
        f"-----BEGIN PUBLIC KEY-----\n{noise(64)}\n-----END PUBLIC KEY-----",
    ],
)
def test_placeholders_pass(text):
    assert find_leak(text.encode()) is None


def test_the_token_in_githubs_documentation_passes():
    assert find_leak(f"gho_16C7e42F292c{noise(24)}".encode()) is None


def test_a_file_with_a_key_can_be_allowed_or_left_out(root, errors):
    write_files(root, {"skills/a/SKILL.md": skill("a"), "skills/a/k": TOKEN})
    [problem] = errors(root)
    assert all(word in problem.fix for word in ("`/skills/a/k`", ".dagoallow", ".dagoignore"))
    write_files(root, {".dagoallow": "/skills/a/k"})
    assert "skills/a/k" in load_project(root).spec.files
    write_files(root, {".dagoallow": None, ".dagoignore": "/skills/a/k"})
    assert "skills/a/k" not in load_project(root).spec.files


def test_no_message_repeats_a_key(root, dago):
    edit_agent(root, backend={"type": "x " * 50 + TOKEN})
    write_files(root, {"skills/a/SKILL.md": f"---\nname: a\ndescription: key: {TOKEN}\n---\n"})
    result = dago("validate", "--dir", root, "--json").exits(1)
    assert result.stderr.count("holds a GitHub token") == 2
    assert TOKEN[4:12] not in result.output
