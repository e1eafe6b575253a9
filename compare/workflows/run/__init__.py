"""The main job, from the options to a stored and reported run."""
