"""Columns: their roles, the one-pass profile and sample, and their encoding into numbers."""
