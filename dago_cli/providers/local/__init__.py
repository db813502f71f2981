"""dago's own workspace, in this process or behind `dago serve`."""
