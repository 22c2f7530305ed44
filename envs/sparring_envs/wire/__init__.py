"""Unity's protocol: its messages, the server, and bytes to arrays and back."""
