"""Columns: their roles, their kinds, their profile, and their encoding into numbers."""
