"""Picking the best state mapping of a Markov reward process."""
