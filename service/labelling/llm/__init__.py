"""The bridge to a language model behind an OpenAI-compatible endpoint."""
