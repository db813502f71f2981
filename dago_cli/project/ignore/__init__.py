"""Which files stay out of a deploy."""
