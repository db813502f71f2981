name: dago
description: Validate, plan, deploy and test LLM agents that live as folders in git.
branding:
  icon: upload-cloud
  color: blue

inputs:
  command:
    description: One of validate, plan, deploy, rollback, test, run, mcp-sync and doctor.
    default: plan
  dir:
    description: The project's folder. With `all`, the folder to search for projects.
    default: "."
  all:
    description: Take every project under `dir` (validate, plan, deploy and test).
    default: "false"
  env:
    description: The environment, such as staging.
    required: false
  provider:
    description: The service that the workspace and `api-key` belong to. One of langsmith, claude and dago.
    required: false
  api-key:
    description: The workspace's API key. Pass it from a secret.
    required: false
  endpoint:
    description: The workspace's https:// address, if it is not the hosted API. The provider dago needs it.
    required: false
  workspace-id:
    description: The workspace's id, for a key with several or for the guard in dago.toml.
    required: false
  after-api-key:
    description: The key that reads the environment which `env` comes after, if it is another.
    required: false
  after-provider:
    description: That environment's service, if it differs.
    required: false
  after-endpoint:
    description: That environment's address, if it differs.
    required: false
  after-workspace-id:
    description: The id of that environment's workspace.
    required: false
  overwrite:
    description: Go on even if that undoes an outside edit, another deploy or a rollback.
    default: "false"
  verify:
    description: Run the project's checks on a deploy, and keep the old agent if they fail.
    default: "false"
  canary:
    description: Run the checks, and then give the change this percentage of new threads.
    required: false
  promote-after:
    description: With `canary`, make the change live after this many of its runs.
    required: false
  wait:
    description: With `canary`, wait for the rollout's end. An abort fails the step, with exit code 5.
    default: "false"
  check:
    description: Fail a plan that has changes or orphans, with exit code 3.
    default: "false"
  prune:
    description: With `all`, let a deploy retire the agents whose project is gone.
    default: "false"
  break-glass:
    description: The reason for a deploy to pass the guards of dago.toml. It stays in the history.
    required: false
  draft:
    description: Test the folder as it is, on the runner, and compare it with the base commit.
    default: "false"
  repeat:
    description: How many times `test` runs each check.
    default: "1"
  prompt:
    description: What `run` sends to the agent.
    required: false
  comment:
    description: Post a plan or a draft's results as a comment on the pull request, and keep it up to date.
    default: "true"
  github-token:
    description: The token that posts the comment. It needs write access to pull requests.
    default: ${{ github.token }}

outputs:
  changed:
    description: "`true` if a plan has changes or the command made some, and otherwise `false`."
    value: ${{ steps.dago.outputs.changed }}
  agent-id:
    description: The agent's id. Empty with `all`, and before the agent exists.
    value: ${{ steps.dago.outputs.agent-id }}
  revision:
    description: The agent's revision.
    value: ${{ steps.dago.outputs.revision }}
  url:
    description: A link to the agent, if the workspace has one.
    value: ${{ steps.dago.outputs.url }}
  response:
    description: The agent's reply to `run`.
    value: ${{ steps.dago.outputs.response }}
  exit-code:
    description: The step's exit code.
    value: ${{ steps.dago.outputs.exit-code }}
  json:
    description: The command's --json result, on one line.
    value: ${{ steps.dago.outputs.json }}

runs:
  using: composite
  steps:
    - id: dago
      name: Run dago
      shell: bash
      run: source "$GITHUB_ACTION_PATH/dago_cli/action/start.sh"
      env:
        DAGO_INPUT_COMMAND: ${{ inputs.command }}
        DAGO_INPUT_DIR: ${{ inputs.dir }}
        DAGO_INPUT_ALL: ${{ inputs.all }}
        DAGO_INPUT_ENV: ${{ inputs.env }}
        DAGO_INPUT_PROVIDER: ${{ inputs.provider }}
        DAGO_INPUT_API_KEY: ${{ inputs.api-key }}
        DAGO_INPUT_ENDPOINT: ${{ inputs.endpoint }}
        DAGO_INPUT_WORKSPACE_ID: ${{ inputs.workspace-id }}
        DAGO_INPUT_AFTER_API_KEY: ${{ inputs.after-api-key }}
        DAGO_INPUT_AFTER_PROVIDER: ${{ inputs.after-provider }}
        DAGO_INPUT_AFTER_ENDPOINT: ${{ inputs.after-endpoint }}
        DAGO_INPUT_AFTER_WORKSPACE_ID: ${{ inputs.after-workspace-id }}
        DAGO_INPUT_OVERWRITE: ${{ inputs.overwrite }}
        DAGO_INPUT_VERIFY: ${{ inputs.verify }}
        DAGO_INPUT_CANARY: ${{ inputs.canary }}
        DAGO_INPUT_PROMOTE_AFTER: ${{ inputs.promote-after }}
        DAGO_INPUT_WAIT: ${{ inputs.wait }}
        DAGO_INPUT_CHECK: ${{ inputs.check }}
        DAGO_INPUT_PRUNE: ${{ inputs.prune }}
        DAGO_INPUT_BREAK_GLASS: ${{ inputs.break-glass }}
        DAGO_INPUT_DRAFT: ${{ inputs.draft }}
        DAGO_INPUT_REPEAT: ${{ inputs.repeat }}
        DAGO_INPUT_PROMPT: ${{ inputs.prompt }}
        DAGO_INPUT_COMMENT: ${{ inputs.comment }}
        DAGO_INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
