"""The jobs that users ask for. Each calls the parts below it in turn."""
