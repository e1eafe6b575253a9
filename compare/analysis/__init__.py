"""From records to a comparison: verdicts, geomeans, node matching and causes. Pure."""
