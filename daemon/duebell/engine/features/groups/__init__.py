"""Groups within a queue: fair turns, limits and order. `duebell_storage.groups` has their records."""
