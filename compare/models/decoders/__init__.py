"""Language models: their folders, how they are fed, their prompts, and the built-in one."""
