"""dago's record of its deploys, on a service that keeps an agent as settings and files."""
