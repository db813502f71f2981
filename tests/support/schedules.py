"""schedules.toml for tests."""

import json

DIGEST = {"name": "morning digest", "cron": "0 8 * * 1-5", "prompt": "Sum up the tickets."}
SWEEP = {"name": "sweep", "cron": "*/30 * * * *", "prompt": "Close what is stale."}


def schedules(*tables):
    """For `write_files`."""
    lines = (["[[schedule]]", *(f"{k} = {json.dumps(v)}" for k, v in t.items())] for t in tables)
    return {"schedules.toml": "".join(f"{line}\n" for table in lines for line in table)}
