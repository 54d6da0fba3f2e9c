"""How the statements of a production script reach an engine."""
