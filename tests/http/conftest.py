from tests.support.workspaces import _certificates, open_scripted, scripted  # noqa: F401
