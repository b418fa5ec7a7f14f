"""The one path from users to their lists, in arrays: candidates, signals, the blend and the cut."""
