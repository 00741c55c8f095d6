"""What a change does to pods and to users. `facts.py` works each part out once, for the checks and the report."""
