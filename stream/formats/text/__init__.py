"""How people and programs write a table: its layout, and how they spell its numbers, headings and times."""
