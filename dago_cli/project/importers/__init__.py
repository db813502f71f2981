"""Other tools' projects, as dago projects."""
