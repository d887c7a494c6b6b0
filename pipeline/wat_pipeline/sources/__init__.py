"""Files in, upright RGB pictures with times out."""
