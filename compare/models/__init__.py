"""Finding, fetching and naming models; their inputs; reading their graphs."""
