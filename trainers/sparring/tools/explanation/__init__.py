"""What a trained policy does, and which observations it goes by."""
