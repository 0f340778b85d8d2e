"""The LanguageTool judge, its client and its server process."""
