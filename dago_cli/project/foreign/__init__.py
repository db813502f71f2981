"""Other tools' project folders, as dago projects."""
