"""Sessions whose work is done by GitHub Actions jobs, which dial in with their terminal."""
