"""The variables that make a folder stand for one user's machine."""


def machine_env(home):
    return {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "XDG_CONFIG_HOME": str(home / ".config"),
        "XDG_DATA_HOME": str(home / ".local" / "share"),
        "XDG_CACHE_HOME": str(home / ".cache"),
        # Windows finds its folders without HOME.
        "DAGO_DATA_DIR": str(home / "data"),
        "DAGO_CONFIG": str(home / "config" / "config.toml"),
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        "BROWSER": "false",
        "GIT_CONFIG_NOSYSTEM": "1",
    }
