"""`Grouping` and `MethodSpec`, with one package for each grouping method."""
