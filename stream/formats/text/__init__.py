"""How people and programs spell the cells of a table: its numbers, its headings and its times."""
