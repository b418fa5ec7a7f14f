"""One file for each command: read the lake, call the rooms below, write the lake."""
