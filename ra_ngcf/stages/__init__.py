"""One file for each command: read the lake, call the layers below, write the lake."""
