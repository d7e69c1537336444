"""Getting the model's reply, through as many hidden rounds as it takes."""
