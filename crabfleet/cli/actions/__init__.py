"""`crabfleet actions-run`: the runner's side of a GitHub Actions session."""
