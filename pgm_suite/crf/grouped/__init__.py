"""The weights that the online trainer learns, for tokens that share groups of attributes."""
