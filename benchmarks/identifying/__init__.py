"""The accuracy and speed of NARX identification and variable selection."""
