"""Building the dataset of observations from the columns that the recipe names."""
