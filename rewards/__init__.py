"""Grammar, coherence and visual judges, and their weighted sum."""
