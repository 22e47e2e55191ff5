"""The commands, one to a file, and what they share: opening the input, and judging a fit."""
