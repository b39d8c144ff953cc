"""Questions about indices: their bounds, and what isl can prove of them."""
