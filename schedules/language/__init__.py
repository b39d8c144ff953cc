"""The scheduling language: the primitives, the state that they change, and its saved form."""
