"""The paper's study: every method on the same unseen starts, and a report of what came out."""
