"""The containers of columns under headings, which are all read by the rules of a text table."""
