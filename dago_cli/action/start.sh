# action.yml sources this, in bash 3.2 or newer. It finds a Python and hands over.
# Every Python gets -I: the current folder is the user's repository, and must not be imported from.

give_up() {
  echo "::error title=dago::$2"
  {
    printf '%s=\n' agent-id revision url response
    echo "changed=false"
    echo "exit-code=1"
    printf 'json={"schema_version":1,"error":{"code":"%s","message":"%s","hint":null}}\n' "$1" "$2"
  } >>"$GITHUB_OUTPUT"
  exit 1
}

fit='import ssl, sys; from importlib.util import find_spec as has
sys.exit(sys.version_info < (3, 11) or not (has("venv") and (has("pip") or has("ensurepip"))))'

find_python() {
  local python
  for python in python3 python python3.{14,13,12,11} \
    "${RUNNER_TOOL_CACHE:-/nonexistent}"/Python/3.*/*/{bin/python3,python.exe}; do
    if "$python" -I -c "$fit" </dev/null >/dev/null 2>&1; then
      echo "$python"
      return 0
    fi
  done
  return 1
}

# Windows would otherwise prefer a git.exe in the repository to the one on PATH.
export NoDefaultCurrentDirectoryInExePath=1

found=$(find_python) || give_up no_python \
  "dago needs Python 3.11 or newer, with its venv module, and this runner has none. Add actions/setup-python before this step."

own=$("$found" -I -X utf8 "$GITHUB_ACTION_PATH/dago_cli/action/bootstrap.py") || give_up install_failed \
  "dago could not be installed. The log above says why. The runner must reach a Python package index."

# With no standard input, no command waits for an answer, even where a runner has a terminal.
exec "$own" -I -X utf8 -m dago_cli.action </dev/null
