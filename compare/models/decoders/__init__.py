"""Language models: their folders, their inputs and their prompts."""
