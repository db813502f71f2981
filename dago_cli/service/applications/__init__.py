"""What the service does for applications, whichever protocol they speak."""
