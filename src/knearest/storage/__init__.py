"""The file that models and indexes are saved in."""
