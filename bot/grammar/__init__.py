"""Understanding `/watch SOURCE [CLAUSE ...]`, without a model."""
