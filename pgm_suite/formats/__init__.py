"""One reader per file format, and the model archive."""
