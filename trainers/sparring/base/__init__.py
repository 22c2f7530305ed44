"""What every layer uses: errors, text, files, state and tables."""
