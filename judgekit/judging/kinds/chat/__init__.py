"""A model behind a chat API: its prompt, the providers, and requests with retries."""
