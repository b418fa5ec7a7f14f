"""Where everything is kept, and the two engines that reach it: Spark, and delta-rs with Arrow."""
