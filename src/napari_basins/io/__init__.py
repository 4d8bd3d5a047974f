"""Images, labels, tables and recipes, to and from files."""
