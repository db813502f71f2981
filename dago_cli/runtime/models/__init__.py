"""Chat models: making them, asking them, and what each provider takes."""
