"""Labels in every form that people have them, read as a task's numbers."""
