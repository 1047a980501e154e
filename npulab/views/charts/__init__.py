"""Lines, bars and heat maps, drawn by matplotlib in one style."""
