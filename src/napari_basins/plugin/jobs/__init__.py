"""Background work, and notifications of its errors."""
