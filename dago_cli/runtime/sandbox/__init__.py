"""Where the commands of an agent run. The isolation is bubblewrap's."""
