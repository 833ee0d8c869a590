"""The actor, its turns and its deliveries. It imports no feature: features reach it as `Reactions`."""
