"""A gradient step that is captured once and then replayed, without Python between its operators."""
