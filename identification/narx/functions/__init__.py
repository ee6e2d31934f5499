"""The fitted functions of past samples: how they run on their own outputs, and how such runs improve them."""
