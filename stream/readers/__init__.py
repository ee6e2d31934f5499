"""From a file to observations: a container gives columns, and a profile says what they mean."""
