"""dago's own service as a workspace, in this process or over HTTP."""
