"""Neural SARSA: the learner, and the two ways of feeding it episodes."""
