"""The worker process, which checks sources and calls the model, and the executor process, which performs actions."""
