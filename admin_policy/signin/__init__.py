"""Who is asking, and how people come to be signed in."""
