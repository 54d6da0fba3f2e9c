"""Samples of large tables: keep them, answer aggregate queries from them, and size queries that have never run."""
