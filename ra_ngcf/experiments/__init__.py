"""Variants × seeds: the plan, the distant-neighbors paper's protocol, and the tables."""
