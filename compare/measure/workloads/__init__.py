"""What a model's calls do. Each workload has a module here, and one in worker/."""
