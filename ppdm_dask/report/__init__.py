"""A run's result as data, and its terminal, JSON and HTML views."""
