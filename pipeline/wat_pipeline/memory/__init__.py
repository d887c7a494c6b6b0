"""What a stream remembers, and what it lets go."""
