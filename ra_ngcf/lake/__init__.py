"""Storage, table schemas, the catalog and clean-up. It imports no algorithm."""
