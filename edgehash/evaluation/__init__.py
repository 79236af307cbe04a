"""How near a bundle's answers are to exact search."""
