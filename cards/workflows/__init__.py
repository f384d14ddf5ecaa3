"""Card templates: Markdown files, ours in `built_in/` and a repo's own in its default branch."""
