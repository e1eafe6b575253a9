"""The run's folder and its format versions."""
