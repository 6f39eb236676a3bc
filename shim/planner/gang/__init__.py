"""A gang's life cycle, and its placeholders."""
