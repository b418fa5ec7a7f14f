"""The graph models, in torch. Nothing here knows of launchers or of the lake."""
