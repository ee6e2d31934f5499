"""The details of files and formats that readers and writers share."""
