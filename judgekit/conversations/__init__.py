"""Conversations and cited passages, held in a case's ordinary text fields."""
