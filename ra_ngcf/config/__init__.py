"""The settings, and loading them from YAML."""
