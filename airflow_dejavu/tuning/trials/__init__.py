"""The nightly trials: `scheduler` picks each request, and `runner` tries it."""
