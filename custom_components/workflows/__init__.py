"""What joins the parts into the runs and commands that users start."""
