"""What the commands for planned work share."""
