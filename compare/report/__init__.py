"""One renderer per format. Renderers read a Comparison, and decide nothing."""
