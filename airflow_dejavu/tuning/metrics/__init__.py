"""What finished runs showed. `collection` reads as that line of the loop."""
