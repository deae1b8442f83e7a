"""What a recording holds, and a task file drafted from it. None of it needs torch."""
