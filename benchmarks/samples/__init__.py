"""How right and how quick estimates from samples are, and what they tell the model."""
