"""How good the lists are: metrics, their uncertainty, and the report."""
