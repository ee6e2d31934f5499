"""The speed of whole commands, and of each feature through each interface."""
