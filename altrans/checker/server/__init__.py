"""The HTTP server: a JSON API, the LanguageTool API and the web pages."""
