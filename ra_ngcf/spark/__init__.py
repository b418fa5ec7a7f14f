"""The Spark session, and running array work on its executors."""
