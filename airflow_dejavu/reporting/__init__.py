"""Shared by the pages and the commands: look-up previews, exports, imports and formatting."""
