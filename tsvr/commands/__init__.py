"""One module per command. Each defines `command` and imports numerical libraries only inside it."""
