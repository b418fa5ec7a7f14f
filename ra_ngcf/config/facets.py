"""A facet is something that a list asks of the item file: whether a condition holds, or a column's value.

Each is named by a text, under which builds and scorings store the answers.
"""


def condition_facet(sql: str) -> str:
    return f"where {sql}"


def column_facet(column: str) -> str:
    return f"column {column}"


def is_condition(facet: str) -> bool:
    return facet.startswith(condition_facet(""))


def asked_by(facet: str) -> str:
    """Its SQL, or its column."""
    return facet.partition(" ")[2]
