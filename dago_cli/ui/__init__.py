"""What people see: streams, tables, diffs, prompts, progress and exit codes."""
