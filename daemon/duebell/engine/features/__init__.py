"""Each feature has one module or package, with its handlers, its reactions and its tables."""
