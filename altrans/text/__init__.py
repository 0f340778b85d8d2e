"""Words with offsets, edit actions, features and the pass loop. NumPy only."""
