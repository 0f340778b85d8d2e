"""Reading and correcting plain text, Markdown and .docx files."""

from altrans.checker.documents.files import correct_document, find_documents, read_document

__all__ = ["correct_document", "find_documents", "read_document"]
