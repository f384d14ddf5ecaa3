"""The shapes of the cards API. Fields that are always empty are ones that clients expect."""
