"""Writers of tables, figures and outlines."""
