"""How a behavior is judged: its scores, its best model, its rivals, when it stops, and what is wrong with it."""
