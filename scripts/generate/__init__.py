"""Scripts that write files which are kept in the checkout."""
