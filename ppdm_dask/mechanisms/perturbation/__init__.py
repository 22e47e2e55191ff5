"""Mechanisms that release each real row, changed by the steps: alone, or in groups."""
