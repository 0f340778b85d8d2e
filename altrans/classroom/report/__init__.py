"""The class report: error statistics for the teacher, and recommendations for each student."""
