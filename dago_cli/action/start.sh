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
action=("$own" -I -X utf8 -m dago_cli.action)

# A deploy that verifies undoes itself when it is cancelled, and GitHub kills a cancelled step after
# 10 seconds. So that deploy runs in the background, where it can outlast the step.
outlast_step() {
  local log="$RUNNER_TEMP/dago-deploy.log" finish="$RUNNER_TEMP/dago-finish.sh" pid code=0
  "${action[@]}" </dev/null >"$log" 2>&1 &
  pid=$!
  trap 'trap "" INT TERM; kill -TERM "$pid" 2>/dev/null || true' INT TERM
  wait "$pid" || true
  for _ in 1 2 3 4 5 6; do
    if kill -0 "$pid" 2>/dev/null; then sleep 1; fi
  done
  if kill -0 "$pid" 2>/dev/null; then
    # A later step runs this script, and so keeps the job alive until the deploy has ended.
    printf 'while kill -0 %s 2>/dev/null; do sleep 1; done; cat %q\n' "$pid" "$log" >"$finish"
    exit 130
  fi
  wait "$pid" || code=$?
  cat "$log"
  exit "$code"
}

# On Windows, bash cannot ask a program to stop; it can only kill it.
if [[ $DAGO_INPUT_COMMAND == *deploy* && $DAGO_INPUT_VERIFY == *[Tt][Rr][Uu][Ee]* ]] &&
  [[ ${RUNNER_OS:-} != Windows ]]; then
  outlast_step
fi
exec "${action[@]}" </dev/null
