"""A table that is stored as files, of any format: which they are, and how tasks share them."""
