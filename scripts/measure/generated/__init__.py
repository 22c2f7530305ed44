"""Small seeded games whose optimum is known exactly, as a yardstick that a learner cannot be fitted to.

`draw.make(seed)` gives a game, and `training.train_and_score(seed)` the score of the model that `auto` exports for it:
0 is random play, and 1 is the optimum. Develop on seeds below 1000, and keep the others fresh for a claim.
"""
