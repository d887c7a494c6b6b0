"""What happens to every frame, question or no question."""
