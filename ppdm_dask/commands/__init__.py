"""The commands, one to a file, and the stages that they share."""
