"""The executor process, which acts only on verified grants. `main` polls for offers, and `execute` handles each."""
