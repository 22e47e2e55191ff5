"""The mechanism that releases no real row, but draws rows from a differentially private fit."""
