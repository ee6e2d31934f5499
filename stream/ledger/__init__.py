"""The durable record of an output folder: what came in, and what has been published."""
