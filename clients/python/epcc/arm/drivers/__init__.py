"""The built-in drivers. Each is imported only when a task file names it."""
