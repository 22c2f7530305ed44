"""Several runs at a time: seeds, searches, comparisons and tournaments."""
