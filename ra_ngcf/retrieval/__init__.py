"""Candidate sources, which each pick some items for a user, and the filters that apply before their cut."""
