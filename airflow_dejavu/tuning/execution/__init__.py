"""A production run."""
