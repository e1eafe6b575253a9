"""The models that need no download: networks, operator cases and a small decoder."""
