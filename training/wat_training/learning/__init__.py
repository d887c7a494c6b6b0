"""How a model learns: the losses, what is cached for them, and the steps. None of it needs Ray."""
